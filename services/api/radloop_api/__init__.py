"""REST and web pages. Routes check permissions, open a transaction and call the domain."""
