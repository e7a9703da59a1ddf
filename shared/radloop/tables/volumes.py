from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from radloop.schemas.images import ImageStatus
from radloop.tables.base import Base


class Series(Base):
    """The DICOM instances that make one volume."""

    __tablename__ = "series"
    __table_args__ = (Index(None, "project_id", "key"),)

    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    # `Instance.series` and `Instance.grid`.
    key: Mapped[str]
    grid: Mapped[list[Any]]
    # When to take it for complete, unless more arrives. None once it has been assembled from all that it has.
    due_at: Mapped[datetime | None] = mapped_column(index=True)
    # What its image becomes then: a hold or an exclusion outlasts a late slice.
    next_status: Mapped[ImageStatus]
    next_reason: Mapped[str | None]
    # The image that already had these voxels.
    copy_of: Mapped[UUID | None]


class Slice(Base):
    """One stored, de-identified DICOM file of a series. An enhanced one has many `frames`."""

    __tablename__ = "slices"
    __table_args__ = (UniqueConstraint("image_id", "sop_uid"),)

    image_id: Mapped[UUID] = mapped_column(ForeignKey("series.image_id"), primary_key=True)
    digest: Mapped[bytes] = mapped_column(primary_key=True)
    sop_uid: Mapped[str]
    storage_id: Mapped[UUID]
    frames: Mapped[int]
    depth: Mapped[float]
