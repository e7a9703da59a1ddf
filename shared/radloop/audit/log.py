from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.audit.orm import AuditEvent
from radloop.users.orm import User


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
    db.add(
        AuditEvent(
            user=user.name if user else None,
            action=action,
            project_id=project_id,
            subject=None if subject is None else str(subject),
            detail=detail,
        )
    )


def list_events(db: Session, *, action: str | None, before: int | None, limit: int) -> list[AuditEvent]:
    """Newest first."""
    query = select(AuditEvent).order_by(AuditEvent.id.desc()).limit(limit)
    if action:
        query = query.where(AuditEvent.action == action)
    if before:
        query = query.where(AuditEvent.id < before)
    return list(db.scalars(query))
