"""Users' files as they come: formats, limits, names and label tables. The client shares it, so it needs no numpy."""
