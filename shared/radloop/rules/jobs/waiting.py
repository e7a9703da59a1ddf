"""Jobs that a request waits for. Neither their row nor their temporary object outlives the request."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from uuid import uuid4

from sqlalchemy import delete, select

from radloop.backend import Backend
from radloop.errors import Unavailable
from radloop.rules.jobs import lifecycle
from radloop.schemas.jobs import JobKind, JobQueue, JobState
from radloop.tables.base import utcnow
from radloop.tables.jobs import Job

_TEMPORARY = "temporary"


def ask_worker(backend: Backend, project_id: int, kind: JobKind, **params: Any) -> dict[str, Any]:
    with backend.database.write() as db:
        job = lifecycle.submit(db, backend.broker, project_id, kind, JobQueue.PREDICT, params)
    try:
        return _wait(backend, job.id)
    finally:
        with backend.database.write() as db:
            db.execute(delete(Job).where(Job.id == job.id))


@contextmanager
def temporary_object(backend: Backend) -> Iterator[str]:
    key = f"{_TEMPORARY}/{uuid4().hex}"
    try:
        yield key
    finally:
        backend.objects.delete(key)


def clear_abandoned(backend: Backend) -> None:
    """Clear away what an API process left behind by dying while it waited."""
    before = utcnow() - timedelta(seconds=2 * backend.settings.predict_timeout_seconds)
    for key, written in list(backend.objects.list(_TEMPORARY)):
        if written < before:
            backend.objects.delete(key)
    with backend.database.write() as db:
        db.execute(delete(Job).where(Job.kind != JobKind.CYCLE, Job.created_at < before))


def _wait(backend: Backend, job_id: int) -> dict[str, Any]:
    start = time.monotonic()
    while (waited := time.monotonic() - start) < backend.settings.predict_timeout_seconds:
        time.sleep(min(0.01 + waited / 50, 0.25))
        with backend.database.read() as db:
            state, result, error = db.execute(
                select(Job.state, Job.result, Job.error).where(Job.id == job_id)
            ).one()
        if result is not None:
            return result
        if state is JobState.FAILED:
            raise Unavailable(f"The worker could not do it: {error}")
    raise Unavailable("No worker answered in time. Check that one is running, or ask for less at once.")
