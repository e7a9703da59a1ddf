"""Boxes around findings. Coordinates are stored pixels, from the top left corner of the image."""
