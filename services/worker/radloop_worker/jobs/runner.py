import logging
import threading
from collections.abc import Callable

from radloop.backend import Backend
from radloop.errors import RadloopError
from radloop.jobs.attempt import Attempt, Superseded
from radloop.jobs.orm import Job
from radloop.jobs.schemas import JobKind, JobQueue, JobState
from radloop_worker.jobs.predict import run_prediction
from radloop_worker.jobs.rank import run_rank
from radloop_worker.learning.errors import LearningError

logger = logging.getLogger(__name__)

_RUN: dict[JobKind, Callable[[Attempt], None]] = {JobKind.CYCLE: run_rank, JobKind.PREDICTION: run_prediction}
# Cycles get fewer slots than there are threads, so that a prediction always finds one free.
THREADS = 8
_SLOTS = {JobQueue.FAST: threading.Semaphore(2), JobQueue.PREDICT: threading.Semaphore(THREADS)}


def run_job(backend: Backend, job_id: int) -> None:
    """Returning without a claim is safe: the scheduler sends a queued job again."""
    with backend.database.read() as db:
        job = db.get(Job, job_id)
    if job is None or job.state is not JobState.QUEUED or not _SLOTS[job.queue].acquire(blocking=False):
        return
    try:
        if attempt := Attempt.claim(backend, job):
            _run(attempt)
    finally:
        _SLOTS[job.queue].release()


def _run(attempt: Attempt) -> None:
    try:
        with attempt.heartbeat():
            _RUN[attempt.job.kind](attempt)
    except Superseded:
        logger.info("Job %d was cancelled or taken over.", attempt.job.id)
    except (RadloopError, LearningError) as error:
        logger.warning("Job %d failed: %s", attempt.job.id, error)
        attempt.fail(str(error))
    except Exception as error:
        logger.exception("Job %d failed.", attempt.job.id)
        attempt.fail(f"An unexpected {type(error).__name__}. The worker's log has the details.")
