import json
import random
from datetime import datetime
from functools import lru_cache
from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from radloop.schemas.projects import Modality, ProjectSettings, TaskType
from radloop.tables.base import Base, utcnow

_parsed = lru_cache(maxsize=256)(ProjectSettings.model_validate_json)  # every request asks, several times


class Finding(Base):
    """Reads and models refer to a finding by id, so that its name is free to change."""

    __tablename__ = "findings"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), index=True)
    name: Mapped[str]
    retired: Mapped[bool]

    @property
    def key(self) -> str:
        """The id as it appears in JSON columns."""
        return str(self.id)


class Project(Base):
    __tablename__ = "projects"

    id: Mapped[int] = mapped_column(primary_key=True)
    uid: Mapped[UUID] = mapped_column(default=uuid4, unique=True)
    name: Mapped[str]
    folded_name: Mapped[str] = mapped_column(unique=True)
    modality: Mapped[Modality]
    task: Mapped[TaskType]
    stored_settings: Mapped[dict[str, Any]] = mapped_column("settings")
    seed: Mapped[int] = mapped_column(default=lambda: random.getrandbits(31))
    created_at: Mapped[datetime] = mapped_column(default=utcnow)
    tasks_placed: Mapped[int] = mapped_column(default=0)

    # The encoder that cycles embed with, once one has been made.
    encoder: Mapped[dict[str, Any] | None]
    # The frozen model whose scores weight the draw of evaluation images, once a rare finding calls for one.
    oversampling: Mapped[dict[str, Any] | None]
    # The latest 3D ensemble, as the fields of a model version. The next `rank` cycle stores it as one.
    ensemble: Mapped[dict[str, Any] | None]
    pinned: Mapped[bool] = mapped_column(default=False)
    paused_because: Mapped[str | None]
    resumed_at_labels: Mapped[int] = mapped_column(default=0)

    # As of the last cycle.
    training_labels: Mapped[int] = mapped_column(default=0)
    gain: Mapped[dict[str, Any] | None]
    # Each is [image id, finding key].
    doubts: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
    serving_version: Mapped[int | None]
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

    # What no cycle has seen yet. The scheduler reads these instead of counting rows.
    unseen_changes: Mapped[int] = mapped_column(default=0)
    unseen_reads: Mapped[int] = mapped_column(default=0)
    changed_at: Mapped[datetime] = mapped_column(default=utcnow)
    read_at: Mapped[datetime] = mapped_column(default=utcnow)

    all_findings: Mapped[list[Finding]] = relationship(order_by=Finding.id, lazy="selectin")

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.all_findings if not finding.retired]

    @property
    def retired_findings(self) -> list[Finding]:
        return [finding for finding in self.all_findings if finding.retired]

    @property
    def names_by_key(self) -> dict[str, str]:
        """With the retired findings, which stored reads and figures still speak of."""
        return {finding.key: finding.name for finding in self.all_findings}

    @property
    def is_ct(self) -> bool:
        return self.modality is Modality.CT

    @property
    def settings(self) -> ProjectSettings:
        return _parsed(json.dumps(self.stored_settings))

    @property
    def finding_names(self) -> list[str]:
        return [finding.name for finding in self.findings]

    @property
    def multiclass(self) -> bool:
        return self.task is TaskType.MULTICLASS

    @property
    def synthetic_stopped(self) -> bool:
        return self.synthetic_unhelpful and self.settings.stop_unhelpful_synthetic

    def note_change(self) -> None:
        """Images, tables or settings changed, so a cycle is due."""
        self.unseen_changes += 1
        self.changed_at = utcnow()

    def note_read(self) -> None:
        self.unseen_reads += 1
        self.read_at = utcnow()
        self.paused_because = None


class Member(Base):
    __tablename__ = "members"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    lead: Mapped[bool] = mapped_column(default=False)
