"""From a backup into empty storage, of either deployment. The rows appear in one commit, after the checksum."""

import json
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any

from sqlalchemy import MetaData, select, text
from sqlalchemy.exc import StatementError
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Conflict, Invalid
from radloop.files import write_durably
from radloop.platform.database.engine import is_outage
from radloop.platform.database.migrate import migrate, revisions
from radloop.platform.keys import KEY_FILE, Keys, load_secret
from radloop.platform.settings import Settings
from radloop.rules.audit import record
from radloop.rules.instance.setup import prepare
from radloop.tables.base import Base
from radloop.workflows.upkeep import archive, rows
from radloop.workflows.upkeep.backup import FORMAT, prefetch_map

# What `radloop migrate` and idle services write.
_NOT_DATA = {"alembic_version", "instance", "services", "password_attempts"}


def restore(backend: Backend, file: IO[bytes], advance: Callable[[int], None]) -> dict[str, Any]:
    """Returns what the backup says of itself."""
    settings = backend.settings
    members = archive.members(file)
    about: dict[str, Any] = json.loads(next(members)[1])
    if about["format"] != FORMAT or about["schema"] not in revisions():
        raise Invalid(f"The backup is from radloop {about['radloop']}, which is newer than this one.")
    second = next(members)  # the key if it is there, or else the first table
    new_key = _check_key(
        settings, about, second[1].decode(errors="replace") if second[0] == archive.KEY else None
    )
    if new_key or not settings.database_url:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with backend.database.write() as db:
        schema = _empty_schema(db, about["schema"])
        backend.objects.prepare()

        def objects() -> Iterator[tuple[str, bytes]]:
            """Loading the tables on the way."""
            for name, data in chain([second], members):
                if name.startswith(archive.TABLES):
                    _load(db, schema, name, data)
                elif name.startswith(archive.OBJECTS):
                    yield name.removeprefix(archive.OBJECTS), data

        for _ in prefetch_map(lambda member: backend.objects.put(*member), objects()):
            advance(1)
        rows.continue_numbering(db, schema)
        migrate(db)
        if new_key:
            write_durably(settings.data_dir / KEY_FILE, new_key.encode())
    prepare(backend)
    with backend.database.write() as db:
        record(db, None, "restore", made_at=about["made_at"])
    return about


def _check_key(settings: Settings, about: dict[str, Any], included: str | None) -> str | None:
    """Returns the backup's key if this deployment has none yet."""
    has_own = settings.secret_key or (settings.data_dir / KEY_FILE).exists()
    secret = load_secret(settings) if has_own else included
    if secret and Keys(secret).fingerprint.hex() == about["key_fingerprint"]:
        return None if has_own else secret
    if not included:
        raise Conflict(
            f"The backup was made without its key. Give that key as RADLOOP_SECRET_KEY or {KEY_FILE}."
        )
    if not settings.secret_key:
        raise Conflict(
            f"{settings.data_dir} holds another {KEY_FILE}, and nothing is overwritten. Restore to a new folder."
        )
    raise Conflict(
        f"The backup has another key than RADLOOP_SECRET_KEY. Set that to what `tar -xOf FILE {archive.KEY}` prints."
    )


def _empty_schema(db: Session, revision: str) -> MetaData:
    existing = rows.reflect(db)
    for table in existing.tables.values():
        if table.name not in _NOT_DATA and db.execute(select(table).limit(1)).first():
            raise Conflict(
                "The database already holds data, and nothing is overwritten. Restore to an empty one."
            )
    ours = [table for name, table in existing.tables.items() if name in {*Base.metadata.tables, *_NOT_DATA}]
    existing.drop_all(db.connection(), ours)
    if db.get_bind().dialect.name == "postgresql":
        db.execute(text("DROP FUNCTION IF EXISTS refuse_change, refuse_comment"))
    migrate(db, revision)
    return rows.reflect(db)


def _load(db: Session, schema: MetaData, name: str, data: bytes) -> None:
    try:
        rows.load(db, schema.tables[name.split("/")[1]], data)
    except (ValueError, KeyError, TypeError, StatementError) as error:
        if is_outage(error):
            raise
        raise Invalid(f"The backup is damaged: {name} cannot be loaded.") from error
