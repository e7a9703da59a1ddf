"""Files to pixels, for reader and model alike, and the removal of identifiers. Knows no database."""
