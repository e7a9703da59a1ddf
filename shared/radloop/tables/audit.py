from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from radloop.tables.base import Base, utcnow


class AuditEvent(Base):
    """Append-only, by a database trigger."""

    __tablename__ = "audit_events"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=utcnow)
    user: Mapped[str | None]
    action: Mapped[str] = mapped_column(index=True)
    project_id: Mapped[int | None] = mapped_column(ForeignKey("projects.id"))
    subject: Mapped[str | None]
    detail: Mapped[dict[str, Any]]
    # None only on events from before there were seals. The later ones cover those too.
    seal: Mapped[bytes | None]
