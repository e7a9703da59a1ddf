"""`radloop up`, the demo, and the other commands that run where the server is installed."""
