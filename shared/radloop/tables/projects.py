import json
import random
from datetime import datetime
from functools import lru_cache
from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from radloop.schemas.modalities import TRAITS, Modality, Traits
from radloop.schemas.projects import ProjectSettings, TaskType
from radloop.tables.base import Base, utcnow
from radloop.tables.learning import LearningState
from radloop.task_types import TASK_RULES, TaskRules

_parsed = lru_cache(maxsize=256)(ProjectSettings.model_validate_json)  # every request asks, several times


class Finding(Base):
    """Reads and models refer to a finding by id, so that its name is free to change."""

    __tablename__ = "findings"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), index=True)
    name: Mapped[str]
    retired: Mapped[bool]
    # Tables that were made earlier go on meaning what they did.
    former_names: Mapped[list[Any]] = mapped_column(default=list)
    added_after_labels: Mapped[bool] = mapped_column(default=False)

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

    # What no cycle has seen yet. The scheduler reads these instead of counting rows.
    unseen_changes: Mapped[int] = mapped_column(default=0)
    unseen_reads: Mapped[int] = mapped_column(default=0)
    changed_at: Mapped[datetime] = mapped_column(default=utcnow)
    read_at: Mapped[datetime] = mapped_column(default=utcnow)

    all_findings: Mapped[list[Finding]] = relationship(order_by=Finding.id, lazy="selectin")
    # An inner join, so that FOR UPDATE locks this row too, and gives it as it is once the lock is held.
    learning: Mapped[LearningState] = relationship(lazy="joined", innerjoin=True)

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
    def traits(self) -> Traits:
        return TRAITS[self.modality]

    @property
    def settings(self) -> ProjectSettings:
        return _parsed(json.dumps(self.stored_settings))

    @property
    def finding_names(self) -> list[str]:
        return [finding.name for finding in self.findings]

    @property
    def task_rules(self) -> TaskRules:
        return TASK_RULES[self.task]

    @property
    def synthetic_stopped(self) -> bool:
        return self.learning.synthetic_unhelpful and self.settings.stop_unhelpful_synthetic

    def note_change(self) -> None:
        """Images, tables or settings changed, so a cycle is due."""
        self.unseen_changes += 1
        self.changed_at = utcnow()

    def note_read(self) -> None:
        self.unseen_reads += 1
        self.read_at = utcnow()
        self.learning.paused_because = None


class Member(Base):
    __tablename__ = "members"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    lead: Mapped[bool] = mapped_column(default=False)
