"""Labels, boxes and masks that users bring, matched to their images by name: previewed, applied and undone."""
