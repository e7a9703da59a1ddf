from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, ForeignKey, Index, UniqueConstraint, exists
from sqlalchemy.orm import Mapped, mapped_column

from radloop.schemas.labels import Source
from radloop.tables.base import Base, utcnow
from radloop.tables.images import Image
from radloop.tables.imports import STANDING, Import


class Read(Base):
    """One statement about an image. Append-only, by a database trigger: a change is a new revision."""

    __tablename__ = "reads"
    __table_args__ = (
        UniqueConstraint("task_id", "user_id", "revision"),
        Index(None, "project_id", "user_id", "id"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), index=True)
    task_id: Mapped[UUID | None] = mapped_column(ForeignKey("tasks.id"))
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    source: Mapped[Source]
    revision: Mapped[int] = mapped_column(default=1)
    # Finding key -> answer. A finding that is missing here was not read.
    answers: Mapped[dict[str, Any]]
    # Each is [finding key, x, y, width, height].
    boxes: Mapped[list[Any]] = mapped_column(default=list)
    comment: Mapped[str | None]
    seconds: Mapped[float | None]
    # Of a table's read: the import that brought it, and whose read it is if the table says.
    import_id: Mapped[int | None] = mapped_column(index=True)
    reader: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=utcnow)


class Label(Base):
    """What an image's reads come to. Rewritten in the transaction of each new read."""

    __tablename__ = "labels"

    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), index=True)
    answers: Mapped[dict[str, Any]]
    # The highest-ranking source that had a say.
    source: Mapped[Source]
    readers: Mapped[int]
    # The readers differ, on a finding that nobody has adjudicated.
    disputed: Mapped[bool]
    # It comes from tables alone, and they leave a finding unread.
    partial: Mapped[bool] = mapped_column(default=False)


def is_standing() -> ColumnElement[bool]:
    """Of a read. That of an undone import stays in the table, and counts nowhere."""
    return ~exists().where(Import.id == Read.import_id, Import.state.not_in(STANDING))


def awaits_a_read() -> ColumnElement[bool]:
    """Of an image."""
    return ~exists().where(Label.image_id == Image.id, ~Label.partial)
