"""Stored pixel values, whatever their type in the file."""
