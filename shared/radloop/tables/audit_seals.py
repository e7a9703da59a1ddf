"""The audit log is a chain of keyed hashes, so that whoever has the database but not the key cannot change it unseen.

An event's seal covers the head before it. The next head is a second hash of that seal, and is kept only in the
`instance` row: cutting off the end of the log would need a head that cannot be worked out from the events.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session

from radloop.platform.keys import Keys
from radloop.schemas.audit import AuditCheck
from radloop.tables.audit import AuditEvent
from radloop.tables.base import utcnow
from radloop.tables.instance import Instance

PENDING = "audit events"
_HEAD = select(Instance.audit_head)
_TAKE_HEAD = _HEAD.with_for_update()
_MOVE_HEAD = update(Instance)
_APPEND = insert(AuditEvent).inline()


def append_pending(db: Session, keys: Callable[[], Keys]) -> None:
    """The last step before a commit, so that the lock on the head is held briefly, and after every other."""
    if not (events := db.info.pop(PENDING, None)):
        return
    db.flush()
    connection = db.connection()
    head = connection.scalar(_TAKE_HEAD) or b""
    now = utcnow()
    for event in events:
        event["at"] = now
        event["seal"], head = _step(keys(), head, event)
    connection.execute(_APPEND, events)
    connection.execute(_MOVE_HEAD, {"audit_head": head})


def begin_chain(db: Session, keys: Keys) -> int:
    """Take in the events that were written before there were seals, and return how many."""
    instance = db.scalars(select(Instance).with_for_update()).one()
    count = 0
    if instance.audit_head is None:
        head = b""
        for event in _events(db):
            head = _step(keys, head, event)[1]
            count += 1
        instance.audit_head = head
    return count


def check_chain(db: Session, keys: Keys, known_seal: str | None = None) -> AuditCheck:
    """`db` is a snapshot. A seal from an earlier check also exposes a database that was put back to an older state."""
    head = b""
    seal = None
    count = 0
    problem = None
    found = known_seal is None
    for event in _events(db):
        seal, head = _step(keys, head, event)
        count += 1
        found = found or seal.hex() == known_seal
        if event["seal"] not in (None, seal):
            problem = problem or f"Event {event['id']} was changed or added, or one before it was removed."
    if head != db.scalar(_HEAD):
        problem = problem or "The log does not end where it should: events were removed or changed."
    if not found:
        problem = (
            problem or "The log does not hold that seal, so it is not the log that the seal was taken from."
        )
    return AuditCheck.model_validate({"events": count, "last_seal": seal, "problem": problem})


def _events(db: Session) -> Iterator[Mapping[Any, Any]]:
    every = select(AuditEvent.__table__).order_by(AuditEvent.id).execution_options(yield_per=5000)
    yield from db.execute(every).mappings()


def _step(keys: Keys, head: bytes, event: Mapping[Any, Any]) -> tuple[bytes, bytes]:
    """The event's seal, and the next head."""
    said = [
        event["at"].isoformat(),
        *(event[name] for name in ("user", "action", "project_id", "subject", "detail")),
    ]
    seal = keys.digest("audit seal", head.hex(), json.dumps(said, sort_keys=True))
    return seal, keys.digest("audit head", seal.hex())
