import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable

from radloop.backend import Backend
from radloop.cycles.schemas import Recipe
from radloop.errors import RadloopError
from radloop.jobs.attempt import Attempt, Superseded
from radloop.jobs.orm import Job
from radloop.jobs.schemas import JobKind, JobQueue, JobState
from radloop.process import SUPERVISED
from radloop.projects.orm import Project
from radloop_worker.jobs import questions
from radloop_worker.jobs.cagan import run_cagan, run_generation
from radloop_worker.jobs.ensemble import run_ensemble
from radloop_worker.jobs.finetune import run_finetune
from radloop_worker.jobs.projected import run_projected
from radloop_worker.jobs.rank import run_rank
from radloop_worker.learning.errors import LearningError

logger = logging.getLogger(__name__)


def _finetune(attempt: Attempt) -> None:
    with attempt.backend.database.read() as db:
        project = db.get_one(Project, attempt.job.project_id)
    (run_ensemble if project.is_ct else run_finetune)(attempt)


_RECIPES = {
    Recipe.RANK: run_rank,
    Recipe.FINETUNE: _finetune,
    Recipe.CAGAN: run_cagan,
    Recipe.PROJECTED_GAN: run_projected,
}
_RUN: dict[JobKind, Callable[[Attempt], None]] = {
    JobKind.CYCLE: lambda attempt: _RECIPES[attempt.job.params["recipe"]](attempt),
    JobKind.PREDICTION: questions.run_prediction,
    JobKind.COMPARISON: questions.run_comparison,
    JobKind.FINAL_REPORT: questions.run_final_report,
    JobKind.GENERATION: run_generation,
    JobKind.ONNX_EXPORT: questions.run_onnx_export,
}
# Cycles get fewer slots than there are threads, so that a prediction always finds one free.
THREADS = 8
_SLOTS = {
    JobQueue.TRAIN: threading.Semaphore(1),
    JobQueue.FAST: threading.Semaphore(2),
    JobQueue.PREDICT: threading.Semaphore(THREADS),
}


def take_job(backend: Backend, job_id: int) -> None:
    """Returning without a claim is safe: the scheduler sends a queued job again."""
    with backend.database.read() as db:
        job = db.get(Job, job_id)
    if job is None or job.state is not JobState.QUEUED or not _SLOTS[job.queue].acquire(blocking=False):
        return
    try:
        if job.queue is JobQueue.TRAIN:
            _in_a_subprocess(job_id)
        else:
            run_job(backend, job_id)
    finally:
        _SLOTS[job.queue].release()


def run_job(backend: Backend, job_id: int) -> None:
    """Claim the job and run it, in this process."""
    with backend.database.read() as db:
        job = db.get(Job, job_id)
    if not (attempt := job and Attempt.claim(backend, job)):
        return
    try:
        with attempt.heartbeat():
            _RUN[attempt.job.kind](attempt)
    except Superseded:
        logger.info("Job %d was cancelled or taken over.", job_id)
    except (RadloopError, LearningError) as error:
        logger.warning("Job %d failed: %s", job_id, error)
        attempt.fail(str(error))
    except Exception as error:
        logger.exception("Job %d failed.", job_id)
        attempt.fail(f"An unexpected {type(error).__name__}. The worker's log has the details.")


def _in_a_subprocess(job_id: int) -> None:
    """Training gives all its memory back when it ends, cannot take the worker down, and dies with it."""
    command = [sys.executable, "-P", "-m", "radloop_worker", "--job", str(job_id)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {SUPERVISED: "1"}) as child:
        child.wait()
