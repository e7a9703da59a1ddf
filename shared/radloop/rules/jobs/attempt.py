"""A worker's hold on a job."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.platform.database.engine import unless_outage
from radloop.platform.heartbeat import heartbeat
from radloop.rules.projects.lock import lock_project
from radloop.schemas.jobs import JobKind, JobState
from radloop.tables.base import utcnow
from radloop.tables.jobs import Job
from radloop.tables.projects import Project

logger = logging.getLogger(__name__)


class Superseded(Exception):
    """The job was cancelled or given to another worker. Stop, and change nothing."""


class Attempt:
    def __init__(self, backend: Backend, job: Job) -> None:
        self.backend = backend
        self.job = job
        self.progress = 0.0

    @classmethod
    def claim(cls, backend: Backend, job: Job) -> "Attempt | None":
        """None if the job is taken, over, or has to wait for the project's running cycle."""
        with backend.database.write() as db:
            if job.kind is JobKind.CYCLE:
                lock_project(db, job.project_id)
                same_lane = (Job.project_id == job.project_id, Job.kind == job.kind, Job.queue == job.queue)
                if db.scalar(select(Job.id).where(*same_lane, Job.state == JobState.RUNNING)):
                    return None
            now = utcnow()
            claimed = db.scalar(
                update(Job)
                .where(Job.id == job.id, Job.state == JobState.QUEUED)
                .values(state=JobState.RUNNING, attempt=Job.attempt + 1, started_at=now, heartbeat_at=now)
                .returning(Job)
            )
        return cls(backend, claimed) if claimed else None

    def heartbeat(self) -> AbstractContextManager[None]:
        """Keep the job alive through steps that cannot report."""

        def beat() -> None:
            with suppress(Superseded):  # the job finds out at its next report
                self.note()

        return heartbeat(beat, self.backend.settings.job_timeout_seconds / 5)

    def report(self, progress: float, stage: str, seconds_left: int | None = None) -> None:
        self.progress = progress
        self.note(progress=progress, stage=stage, seconds_left=seconds_left)

    def note(self, **changes: Any) -> None:
        """Work goes on while the database is away. It cannot be published without it."""
        with unless_outage(), self.backend.database.write() as db:
            self._update(db, **changes)

    def give_back(self, why: str, **changes: Any) -> None:
        """For another try, after a setback that was not the job's fault."""
        with suppress(Superseded):
            self.note(state=JobState.QUEUED, stage=why, sent_at=utcnow(), **changes)

    @contextmanager
    def write(self) -> Iterator[tuple[Session, Project]]:
        """The only way for a job to change a project: it fails unless this attempt still holds the job."""
        with self.backend.database.write() as db:
            project = lock_project(db, self.job.project_id)
            self._update(db)
            yield db, project

    def succeed(self, db: Session, result: dict[str, Any]) -> None:
        """In the same transaction as the job's results, so that they are published exactly once."""
        self._update(
            db, state=JobState.SUCCEEDED, progress=1.0, stage=None, result=result, finished_at=utcnow()
        )

    def fail(self, error: str) -> None:
        with suppress(Superseded):
            self.note(state=JobState.FAILED, error=error, finished_at=utcnow())

    def _update(self, db: Session, **changes: Any) -> None:
        mine = update(Job).where(
            Job.id == self.job.id, Job.attempt == self.job.attempt, Job.state == JobState.RUNNING
        )
        if db.scalar(mine.values(heartbeat_at=utcnow(), **changes).returning(Job.id)) is None:
            raise Superseded
