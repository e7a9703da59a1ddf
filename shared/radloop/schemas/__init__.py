"""Request and reply types, shared by the API and the client. They need no database and no numpy."""
