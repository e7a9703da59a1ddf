"""Reads, the labels derived from them, and label tables in and out."""
