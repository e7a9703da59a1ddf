"""Where images, embeddings and models are kept: a folder, or any S3 store."""
