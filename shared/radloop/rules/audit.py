from collections.abc import Iterator
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.inputs.spreadsheets import csv_text
from radloop.platform.database.engine import Database
from radloop.schemas.audit import AuditEventOut
from radloop.tables.audit import AuditEvent
from radloop.tables.audit_seals import PENDING
from radloop.tables.users import User

_PAGE = 2000


def record(
    db: Session,
    user: User | None,
    action: str,
    /,
    *,
    project_id: int | None = None,
    subject: object = None,
    **detail: Any,
) -> None:
    """Add an event to the caller's transaction. Never pass a file name or a patient's identifier."""
    event = {
        "user": user.name if user else None,
        "action": action,
        "project_id": project_id,
        "detail": detail,
    }
    db.info.setdefault(PENDING, []).append(event | {"subject": None if subject is None else str(subject)})


def list_events(db: Session, *, action: str | None, before: int | None, limit: int) -> list[AuditEvent]:
    """Newest first."""
    query = select(AuditEvent).order_by(AuditEvent.id.desc()).limit(limit)
    if action:
        query = query.where(AuditEvent.action == action)
    if before:
        query = query.where(AuditEvent.id < before)
    return list(db.scalars(query))


def export_events(database: Database, *, as_csv: bool, after: int) -> Iterator[bytes]:
    """Oldest first. No transaction stays open between pages."""
    if as_csv:
        yield csv_text([AuditEventOut.model_fields]).encode()
    while True:
        with database.read() as db:
            rows = db.scalars(
                select(AuditEvent).where(AuditEvent.id > after).order_by(AuditEvent.id).limit(_PAGE)
            )
            events = [AuditEventOut.model_validate(row) for row in rows]
        if not events:
            return
        after = events[-1].id
        text = (
            csv_text(each.cells() for each in events)
            if as_csv
            else "".join(f"{e.model_dump_json()}\n" for e in events)
        )
        yield text.encode()
