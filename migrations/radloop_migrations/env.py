from alembic import context
from sqlalchemy import Connection

from radloop.database.engine import Database
from radloop.settings import Settings


def run(connection: Connection) -> None:
    context.configure(connection=connection, target_metadata=Database.metadata, render_as_batch=True)
    context.run_migrations()


if connection := context.config.attributes.get("connection"):
    run(connection)
else:  # the `alembic` command, as when writing a new migration
    with Database(Settings()).write() as db:
        run(db.connection())
