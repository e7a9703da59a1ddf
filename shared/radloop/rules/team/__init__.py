"""How a project's readers agree, and how fast they read."""
