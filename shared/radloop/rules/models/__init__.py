"""Model versions: immutable once stored, and at most one in service for each project."""
