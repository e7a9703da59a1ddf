"""Erasing a patient from every project."""
