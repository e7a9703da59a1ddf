from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from radloop.schemas.imports import ImportKind, ImportState
from radloop.schemas.patients import Split
from radloop.tables.base import Base, utcnow

STANDING = (ImportState.APPLYING, ImportState.APPLIED)


class Import(Base):
    """A table, box file or set of masks that was applied. The two tables below let it be undone."""

    __tablename__ = "imports"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), index=True)
    kind: Mapped[ImportKind]
    state: Mapped[ImportState]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    sealed_name: Mapped[bytes | None]
    # A keyed hash of the file.
    digest: Mapped[bytes | None]
    counts: Mapped[dict[str, Any]] = mapped_column(default=dict)
    created_at: Mapped[datetime] = mapped_column(default=utcnow)
    # While a request is applying or undoing it.
    heartbeat_at: Mapped[datetime | None]
    undone_by: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    undone_at: Mapped[datetime | None]


class ImportEntry(Base):
    """What an import said of one image, and what the image had before."""

    __tablename__ = "import_entries"

    import_id: Mapped[int] = mapped_column(ForeignKey("imports.id"), primary_key=True)
    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True, index=True)
    # Its `reads`, `splits`, patient `keys` and source `links`, even where they were nothing new.
    said: Mapped[dict[str, Any]]
    # For each value that it set: see `rules/imports/values.py`.
    before: Mapped[dict[str, Any]]
    mask_before: Mapped[bytes | None]


class Placement(Base):
    """An image's patient and split before an import that could change them."""

    __tablename__ = "placements"

    import_id: Mapped[int] = mapped_column(ForeignKey("imports.id"), primary_key=True)
    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True, index=True)
    patient_id: Mapped[int]
    retired: Mapped[bool]
    named: Mapped[bool]
    split: Mapped[Split]
    split_fixed: Mapped[bool]
    split_given: Mapped[bool]
