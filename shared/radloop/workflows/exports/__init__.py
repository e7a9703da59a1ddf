"""Labels, reads and images on their way out."""
