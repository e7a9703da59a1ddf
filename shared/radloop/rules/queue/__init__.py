"""The reading queue: a ranked table of tasks, leased to one reader at a time."""
