"""Settings, the database, the object store, the broker and keys. Nothing here knows about radiology."""
