from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from radloop.schemas.queue import PickReason, SkipReason, TaskState
from radloop.tables.base import Base, utcnow


class Task(Base):
    """One wanted read. An image that is to be read twice has two tasks."""

    __tablename__ = "tasks"
    __table_args__ = (
        Index(None, "project_id", "state", "position"),
        Index(None, "state", "lease_expires_at"),
    )

    # Random, so that it gives away neither rank nor batch.
    id: Mapped[UUID] = mapped_column(primary_key=True, default=uuid4)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), index=True)
    cycle_id: Mapped[int | None]
    position: Mapped[int]
    # 1 for the task that a batch made; higher for further reads of the same image.
    slot: Mapped[int] = mapped_column(default=1)
    reason: Mapped[PickReason]
    # For an evaluation image, its chance of being in the draw that took it.
    probability: Mapped[float | None]
    # The model's epistemic and aleatoric uncertainty when it was picked.
    scores: Mapped[dict[str, Any] | None]
    state: Mapped[TaskState] = mapped_column(default=TaskState.OPEN)
    holder_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    lease_expires_at: Mapped[datetime | None]
    created_at: Mapped[datetime] = mapped_column(default=utcnow)

    def hold(self, reader_id: int, *, until: datetime) -> None:
        self.state = TaskState.HELD
        self.holder_id = reader_id
        self.lease_expires_at = until

    def further(self, slot: int) -> "Task":
        kept = ("project_id", "image_id", "cycle_id", "position", "reason", "probability", "scores")
        return Task(slot=slot, **{column: getattr(self, column) for column in kept})


class Unblinded(Base):
    """That a user has seen others' answers for an image, or its source name, and so may not be given it."""

    __tablename__ = "unblinded"

    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)


class Lease(Base):
    """That a task was given to a reader. It outlives the hold: a late answer is still theirs to give."""

    __tablename__ = "leases"
    __table_args__ = (Index(None, "image_id", "user_id"),)

    task_id: Mapped[UUID] = mapped_column(ForeignKey("tasks.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"))
    leased_at: Mapped[datetime] = mapped_column(default=utcnow)


class Skip(Base):
    """A reader's report on a task's image, or on another view of its study."""

    __tablename__ = "skips"
    __table_args__ = (Index(None, "user_id", "created_at"),)

    task_id: Mapped[UUID] = mapped_column(ForeignKey("tasks.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True, index=True)
    reason: Mapped[SkipReason]
    comment: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utcnow)
