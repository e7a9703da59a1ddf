"""Generated images, from whichever generator: where they came from, how they are marked, and their review."""
