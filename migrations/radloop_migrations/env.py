from alembic import context
from sqlalchemy import Connection

from radloop.platform.database.engine import Database
from radloop.platform.settings import Settings
from radloop.tables.base import Base


def run(connection: Connection) -> None:
    context.configure(connection=connection, target_metadata=Base.metadata, render_as_batch=True)
    context.run_migrations()


if connection := context.config.attributes.get("connection"):
    run(connection)
else:  # the `alembic` command, as when writing a new migration
    with Database(Settings()).write() as db:
        run(db.connection())
