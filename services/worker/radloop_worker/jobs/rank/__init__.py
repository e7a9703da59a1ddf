"""The `rank` cycle. `cycle.py` calls its steps in order, and `publish.py` stores their results at once."""
