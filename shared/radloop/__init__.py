"""The domain: everything the API, the worker and the scheduler have in common."""
