"""The Celery worker: it takes job ids from the broker and hands them to `take_job`."""

import warnings
from typing import Any

from celery import bootsteps
from celery.exceptions import SecurityWarning

from radloop.backend import Backend
from radloop.jobs.broker import RUN_JOB
from radloop.process import show_alive
from radloop_worker.jobs.runner import THREADS, take_job


def consume(backend: Backend, queues: list[str]) -> int | None:
    """Runs until stopped, and returns the exit code."""

    def run(job_id: int) -> None:
        take_job(backend, job_id)

    class Alive(bootsteps.StartStopStep):  # type: ignore[misc]
        """Celery stops this step whenever the broker is lost, and starts it when the broker is back."""

        requires = ("celery.worker.consumer.tasks:Tasks",)
        timer: Any = None

        def start(self, consumer: Any) -> None:
            self.timer = consumer.timer.call_repeatedly(2, show_alive, (backend.settings,))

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
        concurrency=THREADS,
        queues=queues,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    code: int | None = worker.exitcode
    return code
