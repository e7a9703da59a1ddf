"""Images in a project: how they come in, what they are called, and who may see them."""
