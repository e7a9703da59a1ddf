"""Lung masks that users supply for their images."""
