import random
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, ForeignKey, Index, UniqueConstraint, and_, or_, text, true
from sqlalchemy.orm import Mapped, mapped_column

from radloop.schemas.images import ImageStatus
from radloop.tables.base import Base, utcnow
from radloop.tables.projects import Project


class Image(Base):
    """The thing that is read and labelled: a radiograph, or a whole volume of `frames` slices."""

    __tablename__ = "images"
    __table_args__ = (
        UniqueConstraint("project_id", "pixel_digest"),
        UniqueConstraint("project_id", "sop_uid"),
        Index(None, "project_id", "draw"),
        Index(None, "project_id", "study_uid"),
        Index(
            "ix_images_synthetic",
            "project_id",
            "synthetic",
            sqlite_where=text("synthetic = 1"),
            postgresql_where=text("synthetic"),
        ),
        Index(
            "ix_images_damaged",
            "project_id",
            "damaged",
            sqlite_where=text("damaged = 1"),
            postgresql_where=text("damaged"),
        ),
        Index(
            "ix_images_cohort",
            "project_id",
            "cohort",
            sqlite_where=text("cohort IS NOT NULL"),
            postgresql_where=text("cohort IS NOT NULL"),
        ),
        # For counting. `modality` leads because the queue never filters by it, and so keeps its random order.
        Index(
            "ix_images_tallies",
            "project_id",
            "modality",
            "body_part",
            "view",
            "status",
            "synthetic",
            "retired",
        ),
    )

    # Random: a serial number would tell a reader which folder, and so which class, an image came from.
    id: Mapped[UUID] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    patient_id: Mapped[int] = mapped_column(ForeignKey("patients.id"), index=True)
    # Of the pixels as they arrived, so that an image stays a duplicate after it is edited or discarded.
    pixel_digest: Mapped[bytes]
    # Names the stored objects. An edit writes new objects and then changes this.
    storage_id: Mapped[UUID]
    media_type: Mapped[str]
    width: Mapped[int]
    height: Mapped[int]
    frames: Mapped[int] = mapped_column(default=1)
    spacing: Mapped[list[Any] | None]
    slice_spacing: Mapped[float | None]
    modality: Mapped[str | None]
    view: Mapped[str | None]
    body_part: Mapped[str | None]
    # Its patient's split is then `external`.
    cohort: Mapped[str | None]
    synthetic: Mapped[bool] = mapped_column(default=False)
    # It has lines or marks in colour.
    drawn_on: Mapped[bool] = mapped_column(default=False)

    # Pseudonyms, as they stand in the stored file.
    patient_pseudonym: Mapped[str]
    study_uid: Mapped[str]
    series_uid: Mapped[str]
    sop_uid: Mapped[str]
    sop_class_uid: Mapped[str]

    status: Mapped[ImageStatus]
    status_reason: Mapped[str | None]
    moved_at: Mapped[datetime | None]
    # Of a held image that was excluded before: why. Releasing it makes it excluded again.
    excluded_before_hold: Mapped[str | None]
    blacked_out: Mapped[bool] = mapped_column(default=False)
    # Its stored file is lost or unreadable. It is out of play, whatever its status, until that is repaired.
    damaged: Mapped[bool] = mapped_column(default=False)
    # Was used for evaluation before its patient turned out to be in another split. Serves neither now.
    retired: Mapped[bool] = mapped_column(default=False)
    # Its place in a random order, so that a random draw is an index scan.
    random_key: Mapped[float] = mapped_column("draw", default=random.random)
    # From a table. It steers early picks, and is never a label.
    hint: Mapped[float] = mapped_column(default=0.0)
    # Above the project's count, where its label is in doubt.
    reads_wanted: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[datetime] = mapped_column(default=utcnow)

    @property
    def is_erased(self) -> bool:
        return self.status is ImageStatus.ERASED


class ImageName(Base):
    """A keyed hash of one way in which a table might name the image."""

    __tablename__ = "image_names"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    digest: Mapped[bytes] = mapped_column(primary_key=True)
    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True, index=True)


class SourceLink(Base):
    """The only place where source names and ids are kept, encrypted."""

    __tablename__ = "source_links"

    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True)
    digest: Mapped[bytes] = mapped_column(primary_key=True)
    sealed: Mapped[bytes]
    # A person has ruled that the patient id in it is not this image's.
    rejected: Mapped[bool] = mapped_column(default=False)
    # The import that it goes with, unless an upload brought it too.
    import_id: Mapped[int | None]


class Trash(Base):
    """Objects that are to be deleted. Noted in the transaction that stops using them, so that none is missed."""

    __tablename__ = "trash"

    storage_id: Mapped[UUID] = mapped_column(primary_key=True)


def eligible(project: Project) -> ColumnElement[bool]:
    """An image that does not state its view or body part gets the benefit of the doubt."""
    settings = project.settings
    filters = ((Image.view, settings.views), (Image.body_part, settings.body_parts))
    return and_(true(), *(or_(column.is_(None), column.in_(codes)) for column, codes in filters if codes))


def is_usable(project: Project) -> ColumnElement[bool]:
    """The images that may be queued, trained on or evaluated on."""
    return and_(
        Image.project_id == project.id,
        Image.status == ImageStatus.READY,
        ~Image.retired,
        ~Image.damaged,
        eligible(project),
    )
