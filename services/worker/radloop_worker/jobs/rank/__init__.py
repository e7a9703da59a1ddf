"""The `rank` cycle. `cycle.py` calls its steps in order, and only `publish.py` changes the project."""
