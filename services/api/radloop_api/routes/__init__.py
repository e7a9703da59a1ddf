"""One module for each concept. `router` takes small JSON bodies; `uploads` takes files."""
