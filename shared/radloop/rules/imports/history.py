"""A project's imports. They take turns, so that each finds what the one before has left."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import ColumnElement, exists, select, update
from sqlalchemy.orm import Session

from radloop.errors import Conflict, NotFound
from radloop.platform.database.engine import Database, unless_outage
from radloop.platform.keys import Keys
from radloop.rules.projects.lock import lock_project
from radloop.schemas.imports import ImportOut, ImportState
from radloop.tables.base import utcnow
from radloop.tables.imports import Import
from radloop.tables.projects import Project
from radloop.tables.users import User

_DEAD_AFTER = timedelta(seconds=30)
_PATIENCE_SECONDS = 120


def is_importing(db: Session, project_id: int) -> bool:
    return bool(db.scalar(select(exists().where(Import.project_id == project_id, _is_alive()))))


def _is_alive() -> ColumnElement[bool]:
    return Import.heartbeat_at > utcnow() - _DEAD_AFTER


@contextmanager
def turn(database: Database, project_id: int, begin: Callable[[Session], Import]) -> Iterator[Import]:
    """`begin` adds or finds the record, once no other import of the project is under way."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        with database.write() as db:
            lock_project(db, project_id)
            if not is_importing(db, project_id):
                record = begin(db)
                record.heartbeat_at = utcnow()
                break
        if time.monotonic() > deadline:
            raise Conflict("Another import of this project is under way. Try again when it has ended.")
        time.sleep(0.2)
    try:
        yield record
    finally:
        with unless_outage(), database.write() as db:
            db.execute(update(Import).where(Import.id == record.id).values(heartbeat_at=None))


@contextmanager
def step(database: Database, record: Import) -> Iterator[tuple[Session, Project]]:
    """One short transaction of an import or its undoing, so that readers carry on."""
    with database.write() as db:
        project = lock_project(db, record.project_id)
        yield db, project
        heartbeat(db, record)


def heartbeat(db: Session, record: Import) -> None:
    db.execute(update(Import).where(Import.id == record.id).values(heartbeat_at=utcnow()))


def get_import(db: Session, project_id: int, import_id: int) -> Import:
    record = db.get(Import, import_id)
    if record is None or record.project_id != project_id:
        raise NotFound(f"This project has no import {import_id}.")
    return record


def list_imports(
    db: Session, keys: Keys, project_id: int, *, by: User, limit: int, offset: int
) -> list[ImportOut]:
    """Newest first. A file's name may be a patient's."""
    names = dict(db.execute(select(User.id, User.name)).all())
    query = select(Import, _is_alive()).where(Import.project_id == project_id).order_by(Import.id.desc())
    described = []
    for record, is_alive in db.execute(query.limit(limit).offset(offset)):
        may_see_name = by.can_reidentify or record.user_id == by.id
        derived = {
            "name": keys.decrypt(record.sealed_name).decode()
            if record.sealed_name and may_see_name
            else None,
            "interrupted": record.state in (ImportState.APPLYING, ImportState.UNDOING) and not is_alive,
            "user": names[record.user_id],
            "undone_by": names.get(record.undone_by or 0),
        }
        described.append(ImportOut.model_validate(vars(record) | derived))
    return described
