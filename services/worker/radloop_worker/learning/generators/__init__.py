"""Synthetic radiographs: the two generators, and the training loop, screening and measures that they share."""
