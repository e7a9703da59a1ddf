"""Alembic migrations. They ship in the wheel, and `radloop up` and `radloop migrate` apply them."""
