"""The Celery worker: it takes job ids from the broker and hands them to `take_job`."""

import logging
import warnings
from contextlib import suppress
from typing import Any

from celery import bootsteps
from celery.exceptions import SecurityWarning
from sqlalchemy.exc import DBAPIError

from radloop.backend import Backend
from radloop.platform.broker import RUN_JOB
from radloop.rules.instance.presence import Presence
from radloop.schemas.jobs import GPU_ROUTE, JobQueue
from radloop_worker import weight_download
from radloop_worker.jobs.gpus import visible_gpus
from radloop_worker.jobs.runner import THREADS, take_job
from radloop_worker.learning.device import choose_device, gpu_fault
from radloop_worker.learning.errors import LearningError

logger = logging.getLogger(__name__)


def consume(backend: Backend, queues: list[str]) -> int | None:
    """Runs until stopped, and returns the exit code."""
    about = {"gpu_fault": gpu_fault(backend.settings.device), "lacking_weights": weight_download.lacking()}
    if about["gpu_fault"]:
        logger.warning("The GPU cannot be used. %s", about["gpu_fault"])
    try:
        gpus = len(visible_gpus(backend.settings))
    except LearningError:
        Presence(backend, "worker", queues=[], device="none", **about).show()  # for `radloop doctor`
        raise
    device = f"{gpus} x cuda" if gpus else choose_device(backend.settings.device).type
    presence = Presence(backend, "worker", queues=queues, device=device, **about)

    def run(job_id: int) -> None:
        with suppress(DBAPIError):  # the scheduler will send it again
            take_job(backend, job_id)

    class Alive(bootsteps.StartStopStep):  # type: ignore[misc]
        """Celery stops this step whenever the broker is lost, and starts it when the broker is back."""

        requires = ("celery.worker.consumer.tasks:Tasks",)
        timer: Any = None

        def start(self, consumer: Any) -> None:
            self.timer = consumer.timer.call_repeatedly(2, presence.show)

        def stop(self, consumer: Any) -> None:
            if self.timer:
                self.timer.cancel()

    # Its warning about root is for pickled messages; ours are JSON numbers.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    app = backend.broker.app
    app.task(name=RUN_JOB)(run)
    app.steps["consumer"].add(Alive)
    # Threads, because prefork children cannot start processes and a solo pool stops answering.
    worker = app.Worker(
        pool_cls="threads",
        concurrency=THREADS + gpus,
        queues=[*queues, GPU_ROUTE] if gpus and JobQueue.TRAIN in queues else queues,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    code: int | None = worker.exitcode
    return code
