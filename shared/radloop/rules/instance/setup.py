"""Making storage ready to serve. Safe to repeat."""

import secrets

from sqlalchemy import select

from radloop.backend import Backend
from radloop.errors import Unavailable
from radloop.files import write_durably
from radloop.platform.database.migrate import migrate
from radloop.platform.database.statistics import describe_to_planner
from radloop.platform.keys import KEY_FILE
from radloop.rules.audit import record
from radloop.tables.audit_seals import begin_chain
from radloop.tables.instance import Instance


def prepare(backend: Backend, *, create_key: bool = False) -> None:
    """Migrate the database, make the bucket or folder, and bind the data to the secret key."""
    with backend.database.write() as db:
        migrate(db)
        describe_to_planner(db)
    backend.objects.prepare()
    with backend.database.write() as db:
        if db.scalar(select(Instance)) is None:
            key_file = backend.settings.data_dir / KEY_FILE
            if create_key and not backend.settings.secret_key and not key_file.exists():
                write_durably(key_file, secrets.token_urlsafe(32).encode())
            db.add(Instance(key_fingerprint=backend.keys.fingerprint))
    check_key(backend)
    with backend.database.write() as db:
        if earlier := begin_chain(db, backend.keys):
            record(db, None, "audit.begin", earlier_events=earlier)


def check_key(backend: Backend) -> None:
    """With another key a returning patient would get a new pseudonym, and could cross splits."""
    with backend.database.read() as db:
        if db.scalar(select(Instance.key_fingerprint)) != backend.keys.fingerprint:
            raise Unavailable(
                "The secret key is not the one that this database was created with. "
                f"Put back the original RADLOOP_SECRET_KEY or {KEY_FILE}."
            )
