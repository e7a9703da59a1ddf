from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from radloop.tables.base import Base


class LearningState(Base):
    """Where a project's learning stands. It has one row for each project, which `lock_project` locks too."""

    __tablename__ = "learning_states"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)

    # The encoder that cycles embed with, once one has been made.
    encoder: Mapped[dict[str, Any] | None]
    # The latest 3D ensemble, as the fields of a model version. The next `rank` cycle stores it as one.
    ensemble: Mapped[dict[str, Any] | None]
    serving_version: Mapped[int | None]
    pinned: Mapped[bool] = mapped_column(default=False)
    paused_because: Mapped[str | None]
    resumed_at_labels: Mapped[int] = mapped_column(default=0)
    # Some of its evaluation images were drawn more readily than others, so metrics weight each by 1 / probability.
    unequal_evaluation_draws: Mapped[bool] = mapped_column(default=False)

    # As of the last `rank` cycle.
    training_labels: Mapped[int] = mapped_column(default=0)
    gain: Mapped[dict[str, Any] | None]
    # Labels that look wrong. Each is [image id, finding key].
    doubts: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
    # The object with every image's scores, and the validation metrics, of the version in service.
    scores_key: Mapped[str | None]
    metrics: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    curve: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
    warnings: Mapped[list[Any]] = mapped_column(default=list)
    # The versions with the highest validation AUC so far, overall or on a finding.
    best_versions: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
    trends: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
    synthetic_trial: Mapped[dict[str, Any] | None]
    # Enough of the present generators' images have been read, and have not helped.
    synthetic_unhelpful: Mapped[bool] = mapped_column(default=False)

    # As of the last cycle that generated.
    generated_at_labels: Mapped[int] = mapped_column(default=0)
    growth: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
