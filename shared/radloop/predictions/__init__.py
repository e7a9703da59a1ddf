"""Scoring images that are not part of a project, and keeping nothing of them."""
