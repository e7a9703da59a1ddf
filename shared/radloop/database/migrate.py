from alembic import command
from alembic.config import Config

from radloop.database.engine import Database


def migrate(database: Database) -> None:
    """Bring the schema up to date, in one transaction."""
    config = Config()
    config.set_main_option("script_location", "radloop_migrations:.")
    with database.write() as db:
        config.attributes["connection"] = db.connection()
        command.upgrade(config, "head")
