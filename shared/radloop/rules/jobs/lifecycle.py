"""Submitting, cancelling and recovering jobs."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.platform.broker import Broker
from radloop.platform.database.engine import after_commit
from radloop.schemas.jobs import ACTIVE, JobKind, JobQueue, JobState
from radloop.tables.base import utcnow
from radloop.tables.jobs import Job

MOST_DEATHS = 3


def submit(
    db: Session,
    broker: Broker,
    project_id: int,
    kind: JobKind,
    queue: JobQueue,
    params: dict[str, Any],
    *,
    needs_gpu: bool = False,
) -> Job:
    """`params` are stored, so they never hold a file name or an identifier."""
    job = Job(project_id=project_id, kind=kind, queue=queue, params=params, needs_gpu=needs_gpu)
    db.add(job)
    db.flush()
    after_commit(db, lambda: broker.send(job.id, job.route))
    return job


def cancel(db: Session, job_id: int) -> bool:
    """A running attempt stops at its next report, and can no longer publish. False if the job had ended."""
    active = update(Job).where(Job.id == job_id, Job.state.in_(ACTIVE))
    return (
        db.scalar(active.values(state=JobState.CANCELLED, finished_at=utcnow()).returning(Job.id)) is not None
    )


def recover(backend: Backend, watching_since: datetime | None = None) -> int:
    """Queue again the jobs whose worker fell silent, and send again those that nobody has claimed.

    Silence counts only from `watching_since`: while the database was away, no worker could be heard.
    """
    now = utcnow()
    timeout = timedelta(seconds=backend.settings.job_timeout_seconds)
    with backend.database.read() as db:
        active = db.scalars(select(Job).where(Job.state.in_(ACTIVE))).all()
    recovered = 0
    for job in active:
        changes: dict[str, Any] = {"state": JobState.QUEUED, "sent_at": now}
        if job.state is JobState.QUEUED:
            # Ever less often, so that messages do not pile up while no worker runs.
            wait = min(max((now - job.created_at) / 4, timedelta(seconds=2)), timedelta(seconds=30))
            if now - job.sent_at < wait:
                continue
        elif job.heartbeat_at and now - max(job.heartbeat_at, watching_since or job.heartbeat_at) < timeout:
            continue
        elif job.deaths + 1 >= MOST_DEATHS:
            error = f"Its worker died {MOST_DEATHS} times in a row. It may be running out of memory."
            changes = {"state": JobState.FAILED, "finished_at": now, "error": error}
        else:
            changes |= {"deaths": job.deaths + 1, "stage": None}
        # Only if the row is as we saw it: a worker or another scheduler may have got there first.
        unchanged = update(Job).where(
            Job.id == job.id,
            Job.state == job.state,
            Job.sent_at == job.sent_at,
            Job.heartbeat_at == job.heartbeat_at,
        )
        with backend.database.write() as db:
            if db.scalar(unchanged.values(changes).returning(Job.state)) is not JobState.QUEUED:
                continue
        backend.broker.send(job.id, job.route)
        recovered += job.state is JobState.RUNNING
    return recovered
