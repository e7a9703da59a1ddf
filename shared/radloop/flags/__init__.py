"""Urgent incidental findings, from a reader to the project's leads."""
