"""Projects, their findings and their members."""
