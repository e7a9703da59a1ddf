"""Request and reply types, shared by the API and the client. They need nothing but pydantic."""
