"""Objects never change, so a snapshot of the database is a snapshot of everything while none is deleted.

A backup takes a hold and then its snapshot. Whoever deletes first finds what is unused and then looks for a hold:
if there is none, no snapshot can still refer to it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from uuid import uuid4

from sqlalchemy import delete, select

from radloop.backend import Backend
from radloop.platform.database.engine import unless_outage
from radloop.platform.heartbeat import heartbeat
from radloop.tables.base import utcnow
from radloop.tables.objects import BackupHold

_TERM = timedelta(minutes=5)  # after which the hold of a process that was killed lapses


@contextmanager
def holding_deletions(backend: Backend) -> Iterator[None]:
    hold = uuid4()

    def renew() -> None:
        with backend.database.write() as db:
            db.merge(BackupHold(id=hold, until=utcnow() + _TERM))

    renew()
    try:
        with heartbeat(unless_outage()(renew), _TERM.total_seconds() / 10):
            yield
    finally:
        with backend.database.write() as db:
            db.execute(delete(BackupHold).where((BackupHold.id == hold) | (BackupHold.until < utcnow())))


def is_held(backend: Backend) -> bool:
    with backend.database.read() as db:
        return db.scalar(select(BackupHold.id).where(BackupHold.until > utcnow()).limit(1)) is not None


def delete_unused(backend: Backend, keys: Iterable[str]) -> bool:
    """No committed row refers to these any more. False if they have to wait for a backup."""
    if is_held(backend):
        return False
    for key in keys:
        backend.objects.delete(key)
    return True
