from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from radloop.schemas.imaging import Drawings
from radloop.schemas.models import Outcome
from radloop.tables.base import Base, utcnow


class ModelVersion(Base):
    """Immutable, by a database trigger. Its file holds the weights and every label it was trained on."""

    __tablename__ = "model_versions"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    cycle_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"))
    sha256: Mapped[str]
    encoder: Mapped[dict[str, Any]]
    space: Mapped[str]
    # The keys of the findings, in the order of the model's outputs.
    findings: Mapped[list[Any]]
    seed: Mapped[int]
    training_labels: Mapped[int]
    synthetic_labels: Mapped[int]
    remove_drawings: Mapped[Drawings]
    labels_digest: Mapped[str]
    # Findings in here go by key, not by name.
    metrics: Mapped[dict[str, Any]]
    comparison: Mapped[dict[str, Any] | None]
    created_at: Mapped[datetime] = mapped_column(default=utcnow)

    @property
    def is_ensemble(self) -> bool:
        return "layout" in self.encoder

    @property
    def lost(self) -> bool:
        """It was clearly worse than the version that served when it was stored."""
        return self.comparison is not None and self.comparison["outcome"] == Outcome.WORSE


class Report(Base):
    """A look at the test split. Append-only, by a database trigger."""

    __tablename__ = "reports"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), index=True)
    version: Mapped[int]
    user: Mapped[str]
    figures: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=utcnow)
