"""Starts cycles that are due, and recovers dead jobs and expired leases. Several may run at once."""
