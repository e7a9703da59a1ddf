"""Each job loads from the stores, calls `learning`, and saves."""
