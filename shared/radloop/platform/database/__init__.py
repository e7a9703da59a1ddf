"""Connections, transactions and migrations, for SQLite and Postgres alike."""
