"""The history of imports, and what lets one be undone."""
