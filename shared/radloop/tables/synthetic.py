from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from radloop.schemas.cycles import SizePreset
from radloop.schemas.recipes import Recipe
from radloop.schemas.synthetic import GeneratorState
from radloop.tables.base import Base, utcnow


class Generator(Base):
    __tablename__ = "generators"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), index=True)
    cycle_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"))
    recipe: Mapped[Recipe]
    preset: Mapped[SizePreset]
    # The key of the one finding that it draws, or "" for films with none. None if it draws them all.
    subject: Mapped[str | None]
    # What it must be trained again for, if any of it changes: findings, preparation, and whether there are masks.
    conditions: Mapped[dict[str, Any]]
    # Its weights and its sample sheet are stored as an image's file and preview are, and deleted the same way.
    storage_id: Mapped[UUID]
    seed: Mapped[int]
    training_images: Mapped[int]
    report: Mapped[dict[str, Any]]
    state: Mapped[GeneratorState] = mapped_column(default=GeneratorState.CURRENT)
    created_at: Mapped[datetime] = mapped_column(default=utcnow)


class TrainedOn(Base):
    __tablename__ = "trained_on"

    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True)
    generator_id: Mapped[int] = mapped_column(ForeignKey("generators.id"), primary_key=True)


class Provenance(Base):
    """Of a generated image. Never shown to readers."""

    __tablename__ = "provenance"

    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True)
    generator_id: Mapped[int] = mapped_column(ForeignKey("generators.id"), index=True)
    # The job that made it. Informativeness compares only within one.
    round: Mapped[int]
    source_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), index=True)
    # Finding key -> answer.
    target: Mapped[dict[str, Any]]
    seed: Mapped[int]
    informativeness: Mapped[float]
    faults: Mapped[list[Any]]


class SheetEntry(Base):
    """That a synthetic image was on a reader's contact sheet."""

    __tablename__ = "sheet_entries"

    image_id: Mapped[UUID] = mapped_column(ForeignKey("images.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    judged: Mapped[bool] = mapped_column(default=False)
