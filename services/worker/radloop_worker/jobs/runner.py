import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from radloop.backend import Backend
from radloop.errors import Damaged, RadloopError
from radloop.platform import logs
from radloop.platform.database.engine import is_outage
from radloop.process import SUPERVISED
from radloop.rules.jobs.attempt import Attempt, Superseded
from radloop.schemas.jobs import JobKind, JobQueue, JobState
from radloop.schemas.recipes import Recipe
from radloop.tables.jobs import Job
from radloop.tables.projects import Project
from radloop_worker.jobs import inference
from radloop_worker.jobs.cagan import run_cagan, run_generation
from radloop_worker.jobs.ensemble import run_ensemble
from radloop_worker.jobs.films import RestartJob
from radloop_worker.jobs.finetune import run_finetune
from radloop_worker.jobs.gpus import training_slot
from radloop_worker.jobs.projected import run_projected
from radloop_worker.jobs.rank.cycle import run_rank
from radloop_worker.learning.device import is_out_of_memory
from radloop_worker.learning.errors import LearningError

logger = logging.getLogger(__name__)


def _finetune(attempt: Attempt) -> None:
    with attempt.backend.database.read() as db:
        project = db.get_one(Project, attempt.job.project_id)
    (run_ensemble if project.traits.volumetric else run_finetune)(attempt)


_RECIPES = {
    Recipe.RANK: run_rank,
    Recipe.FINETUNE: _finetune,
    Recipe.CAGAN: run_cagan,
    Recipe.PROJECTED_GAN: run_projected,
}
_RUN: dict[JobKind, Callable[[Attempt], None]] = {
    JobKind.CYCLE: lambda attempt: _RECIPES[attempt.job.params["recipe"]](attempt),
    JobKind.PREDICTION: inference.run_prediction,
    JobKind.COMPARISON: inference.run_comparison,
    JobKind.PROMOTION: inference.run_promotion,
    JobKind.ENCODER_CHECK: inference.run_encoder_check,
    JobKind.FINAL_REPORT: inference.run_final_report,
    JobKind.GENERATION: run_generation,
    JobKind.ONNX_EXPORT: inference.run_onnx_export,
}
# Cycles get fewer slots than there are threads, so that a prediction always finds one free.
THREADS = 8
_MOST_HALVINGS = 4
_MOST_RESTARTS = 10
_SLOTS = {
    JobQueue.FAST: threading.Semaphore(2),
    JobQueue.PREDICT: threading.Semaphore(THREADS),
}


def take_job(backend: Backend, job_id: int) -> None:
    """Returning without a claim is safe: the scheduler sends a queued job again."""
    with backend.database.read() as db:
        job = db.get(Job, job_id)
    if job is None or job.state is not JobState.QUEUED:
        return
    if job.queue is JobQueue.TRAIN:
        with training_slot(backend.settings) as variables:
            if variables is not None:
                _in_a_subprocess(job_id, variables)
    elif _SLOTS[job.queue].acquire(blocking=False):
        try:
            run_job(backend, job_id)
        finally:
            _SLOTS[job.queue].release()


def run_job(backend: Backend, job_id: int) -> None:
    """Claim the job and run it, in this process."""
    with backend.database.read() as db:
        job = db.get(Job, job_id)
    if not (attempt := job and Attempt.claim(backend, job)):
        return
    logs.context.set({"job_id": job_id})
    try:
        with attempt.heartbeat():
            _run_around_damage(attempt)
    except Superseded:
        logger.info("Job %d was cancelled or taken over.", job_id)
    except Exception as error:
        _handle(attempt, error)


def _run_around_damage(attempt: Attempt) -> None:
    for _ in range(_MOST_RESTARTS):
        with suppress(RestartJob):
            return _RUN[attempt.job.kind](attempt)
        logger.warning("Job %d met damaged or discarded data, and starts again without it.", attempt.job.id)
    raise Damaged("Many stored files are lost or damaged. Run `radloop verify --repair`.")


def _handle(attempt: Attempt, error: Exception) -> None:
    job = attempt.job
    if is_outage(error) and job.kind is JobKind.CYCLE:  # nobody is waiting for an answer
        cause = str(error) if isinstance(error, RadloopError) else "The database was unavailable."
        logger.warning("Job %d will be tried again: %s", job.id, cause)
        attempt.give_back(f"Waiting to try again. {cause}")
    elif is_out_of_memory(error) and job.queue is JobQueue.TRAIN and job.halvings < _MOST_HALVINGS:
        logger.warning("Job %d ran out of GPU memory, and will be tried with half the batch.", job.id)
        attempt.give_back("Out of GPU memory. Trying again with half the batch.", halvings=job.halvings + 1)
    elif is_out_of_memory(error):
        attempt.fail("The GPU ran out of memory, even with a smaller batch. Try a smaller preset.")
    elif isinstance(error, RadloopError | LearningError):
        logger.warning("Job %d failed: %s", job.id, error)
        attempt.fail(str(error))
    else:
        logger.exception("Job %d failed.", job.id)
        attempt.fail(f"An unexpected {type(error).__name__}. The worker's log has the details.")


def _in_a_subprocess(job_id: int, variables: dict[str, str]) -> None:
    """Training gives all its memory back when it ends, cannot take the worker down, and dies with it."""
    command = [sys.executable, "-P", "-m", "radloop_worker", "--job", str(job_id)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=os.environ | variables | {SUPERVISED: "1"}
    ) as child:
        child.wait()
