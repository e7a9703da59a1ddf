"""Workers and schedulers have no port, so they say in the database that they are alive."""

import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any
from uuid import uuid4

from sqlalchemy import delete, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.schemas.jobs import JobQueue
from radloop.tables.base import utcnow
from radloop.tables.instance import Service

_SECONDS_BETWEEN_REPORTS = 10
_SILENCE = timedelta(seconds=45)


class Presence:
    def __init__(self, backend: Backend, name: str, **about: Any) -> None:
        self._backend = backend
        self._due = 0.0
        self._row = {"id": uuid4(), "name": name, "host": socket.gethostname(), "about": about}

    def show(self) -> None:
        if alive_file := self._backend.settings.alive_file:
            alive_file.touch()  # for a container's health check
        if time.monotonic() >= self._due:
            with suppress(DBAPIError), self._backend.database.write() as db:
                db.execute(delete(Service).where(Service.seen_at < utcnow() - 100 * _SILENCE))
                db.merge(Service(seen_at=utcnow(), **self._row))
            self._due = time.monotonic() + _SECONDS_BETWEEN_REPORTS


def live_services(db: Session) -> list[Service]:
    return list(
        db.scalars(select(Service).where(Service.seen_at > utcnow() - _SILENCE).order_by(Service.host))
    )


def have_cuda(services: Iterable[Service], queue: JobQueue) -> list[bool]:
    """For each worker that takes the queue."""
    return ["cuda" in each.about["device"] for each in services if queue in each.about.get("queues", ())]


def can_train_on_gpu(db: Session) -> bool:
    """While no worker is alive, as just after a restart, it goes by those that were there within the hour or so."""
    return any(
        have_cuda(live_services(db), JobQueue.TRAIN) or have_cuda(db.scalars(select(Service)), JobQueue.TRAIN)
    )
