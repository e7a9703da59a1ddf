import logging
import threading
import time
from collections.abc import Callable
from itertools import count

from radloop.backend import Backend
from radloop.cycles.triggers import start_due_cycles
from radloop.images.review import empty_trash
from radloop.jobs.lifecycle import recover
from radloop.jobs.waiting import sweep
from radloop.process import show_alive
from radloop.queue.leases import return_expired
from radloop.volumes.assembly import assemble_due

logger = logging.getLogger(__name__)
_TICKS_PER_SWEEP = 120


def run(backend: Backend) -> None:
    threading.Thread(target=_assemble_series, args=(backend,), daemon=True).start()
    for number in count():
        if tick(backend):
            show_alive(backend.settings)
        if number % _TICKS_PER_SWEEP == 0:
            _try(sweep, backend)
            _try(empty_trash, backend)
        time.sleep(backend.settings.scheduler_tick_seconds)


def tick(backend: Backend) -> bool:
    """Whether every duty went well."""
    outcomes = [_try(duty, backend) for duty in (_return_leases, _recover_jobs, _start_cycles)]
    return all(outcomes)


def _try(duty: Callable[[Backend], None], backend: Backend) -> bool:
    """A store that is down for a while must not end the scheduler, nor keep it from its other duties."""
    try:
        duty(backend)
    except Exception as error:
        logger.warning("%s failed, and will be tried again: %s", duty.__name__.strip("_"), error)
        time.sleep(1)
        return False
    return True


def _assemble_series(backend: Backend) -> None:
    """Apart from the other duties, since a large series takes many seconds."""
    while True:
        _try(assemble_due, backend)
        time.sleep(backend.settings.scheduler_tick_seconds)


def _return_leases(backend: Backend) -> None:
    if returned := return_expired(backend.database):
        logger.info("Tasks returned to the queue: %d.", returned)


def _recover_jobs(backend: Backend) -> None:
    if recovered := recover(backend):
        logger.warning("Jobs queued again after their worker fell silent: %d.", recovered)


def _start_cycles(backend: Backend) -> None:
    for job in start_due_cycles(backend):
        logger.debug("Started cycle %d (%s).", job.id, job.params["trigger"])
