import logging
import threading
import time
from collections.abc import Callable
from datetime import datetime

from radloop.backend import Backend
from radloop.rules.cycles.triggers import start_due_cycles
from radloop.rules.images.trash import empty_trash
from radloop.rules.instance.presence import Presence
from radloop.rules.jobs.lifecycle import recover
from radloop.rules.jobs.waiting import clear_abandoned
from radloop.rules.queue.leases import return_expired
from radloop.tables.base import utcnow
from radloop.workflows.ingest.assembly import assemble_due
from radloop.workflows.upkeep.sweep import sweep

logger = logging.getLogger(__name__)


def run(backend: Backend) -> None:
    tick = backend.settings.scheduler_tick_seconds
    # Each on a thread of its own, since it can take long. A lease or a job must not wait for it.
    for duty, seconds in ((assemble_due, tick), (clear_abandoned, 60), (empty_trash, 60), (_sweep, 3600)):
        threading.Thread(target=_repeat, args=(duty, backend, seconds), daemon=True).start()
    presence = Presence(backend, "scheduler")
    watching_since = utcnow()
    while True:
        if not _try(_return_leases, backend):
            watching_since = utcnow()
        elif _try(_recover_jobs, backend, watching_since) & _try(_start_cycles, backend):
            presence.show()
        time.sleep(tick)


def _try(duty: Callable[..., object], *arguments: object) -> bool:
    """A store that is down for a while must not end the scheduler, nor keep it from its other duties."""
    try:
        duty(*arguments)
    except Exception as error:
        logger.warning("%s failed, and will be tried again: %s", duty.__name__.strip("_"), error)
        time.sleep(1)
        return False
    return True


def _repeat(duty: Callable[[Backend], object], backend: Backend, seconds: float) -> None:
    while True:
        time.sleep(min(seconds, 60))
        _try(duty, backend)
        time.sleep(max(seconds - 60, 0))


def _return_leases(backend: Backend) -> None:
    if returned := return_expired(backend.database):
        logger.info("Tasks returned to the queue: %d.", returned)


def _recover_jobs(backend: Backend, watching_since: datetime) -> None:
    if recovered := recover(backend, watching_since):
        logger.warning("Jobs queued again after their worker fell silent: %d.", recovered)


def _start_cycles(backend: Backend) -> None:
    for job in start_due_cycles(backend):
        logger.debug("Started cycle %d (%s).", job.id, job.params["trigger"])


def _sweep(backend: Backend) -> None:
    if cleared := {kind: count for kind, count in sweep(backend).items() if count}:
        logger.info("Cleared away: %s.", cleared)
