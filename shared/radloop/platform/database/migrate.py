from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.orm import Session

from radloop.errors import Unavailable


def migrate(db: Session, revision: str = "head") -> None:
    """Bring the schema up to `revision`, within the caller's transaction."""
    if (now := revision_of(db)) and now not in revisions():
        raise Unavailable(f"The database has schema {now}, from a newer radloop than this one.")
    config = _config()
    config.attributes["connection"] = db.connection()
    command.upgrade(config, revision)


def revision_of(db: Session) -> str | None:
    return MigrationContext.configure(db.connection()).get_current_revision()


def revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()]


def require_current(db: Session) -> str:
    if (now := revision_of(db)) != (newest := revisions()[0]):
        raise Unavailable(
            f"The database has schema {now or 'none'}, and this radloop needs {newest}. Run `radloop migrate`."
        )
    return newest


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "radloop_migrations:.")
    return config
