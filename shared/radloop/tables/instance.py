from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy.orm import Mapped, mapped_column

from radloop.tables.base import Base


class Instance(Base):
    """One row."""

    __tablename__ = "instance"

    key_fingerprint: Mapped[bytes] = mapped_column(primary_key=True)
    # Where the audit log's chain of seals has got to.
    audit_head: Mapped[bytes | None]


class Service(Base):
    """A worker or scheduler, as it last reported."""

    __tablename__ = "services"

    id: Mapped[UUID] = mapped_column(primary_key=True)
    name: Mapped[str]
    host: Mapped[str]
    about: Mapped[dict[str, Any]]
    seen_at: Mapped[datetime]
