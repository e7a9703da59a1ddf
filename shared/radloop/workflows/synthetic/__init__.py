"""Generated images on their way in, and their review."""
