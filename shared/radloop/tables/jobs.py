from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, false
from sqlalchemy.orm import Mapped, mapped_column

from radloop.schemas.jobs import GPU_ROUTE, JobKind, JobQueue, JobState
from radloop.tables.base import Base, utcnow
from radloop.tables.projects import Project


class Job(Base):
    __tablename__ = "jobs"
    # Ids are never used again, so that a stray message cannot start a later job.
    __table_args__ = (Index(None, "project_id", "kind", "id"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    kind: Mapped[JobKind]
    queue: Mapped[JobQueue]
    # Settled when it is made, so that every attempt trains at the same size.
    needs_gpu: Mapped[bool] = mapped_column(default=False, server_default=false())
    params: Mapped[dict[str, Any]]
    state: Mapped[JobState] = mapped_column(default=JobState.QUEUED, index=True)
    # Rises with each claim. Only the latest attempt may report or publish.
    attempt: Mapped[int] = mapped_column(default=0)
    # Since it last saved a checkpoint.
    deaths: Mapped[int] = mapped_column(default=0)
    # How often its batch has been halved for want of GPU memory.
    halvings: Mapped[int] = mapped_column(default=0)
    progress: Mapped[float] = mapped_column(default=0.0)
    stage: Mapped[str | None]
    seconds_left: Mapped[int | None]
    error: Mapped[str | None]
    result: Mapped[dict[str, Any] | None]
    created_at: Mapped[datetime] = mapped_column(default=utcnow)
    sent_at: Mapped[datetime] = mapped_column(default=utcnow)
    started_at: Mapped[datetime | None]
    heartbeat_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    @property
    def route(self) -> str:
        """The broker's queue."""
        return GPU_ROUTE if self.needs_gpu else self.queue.value


def checkpoint_prefix(project: Project, job: Job) -> str:
    return f"checkpoints/{project.uid.hex}-{job.id}-"
