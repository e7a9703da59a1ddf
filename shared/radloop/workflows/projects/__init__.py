"""Making and changing projects, and reporting how each stands."""
