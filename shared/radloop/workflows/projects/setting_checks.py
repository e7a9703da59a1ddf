"""Settings that are well formed, but would stop the project: each is refused with its cause."""

import re
from collections.abc import Mapping
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Invalid
from radloop.rules.instance.presence import live_services
from radloop.rules.jobs.waiting import ask_worker
from radloop.schemas.jobs import JobKind, JobQueue
from radloop.schemas.projects import SettingsChange
from radloop.tables.images import Image
from radloop.tables.projects import Project


def check_codes(db: Session, project_id: int, settings: Mapping[str, Any]) -> None:
    """`views` and `body_parts`, against what the project's images state."""
    for name, column in (("views", Image.view), ("body_parts", Image.body_part)):
        if not (codes := settings.get(name)):
            continue
        stated = set(
            db.scalars(select(column).where(Image.project_id == project_id, column.is_not(None)).distinct())
        )
        for code in codes:
            if code not in stated and len(words := re.split(r"[\s,;|]+", code)) > 1:
                raise Invalid(
                    f"{name}: no image has {code!r}. If you mean several, list them apart: {', '.join(words)}."
                )
        if stated and stated.isdisjoint(codes):
            found = ", ".join(sorted(map(str, stated))[:20])
            raise Invalid(
                f"{name}: no image has {' or '.join(codes)}, so the queue would empty. They have {found}."
            )


def check_encoder(backend: Backend, project: Project, change: SettingsChange) -> None:
    """Only a worker can load one. While none runs the change is taken, and the status tells of a cycle that fails."""
    changes = change.changes_to(project.settings)
    if not changes.keys() & {"encoder", "encoder_pixels"}:
        return
    with backend.database.read() as db:
        if not any(JobQueue.PREDICT in service.about.get("queues", ()) for service in live_services(db)):
            return
    wanted = project.settings.model_copy(update=changes)
    answer = ask_worker(
        backend, project.id, JobKind.ENCODER_CHECK, encoder=wanted.encoder, pixels=wanted.encoder_pixels
    )
    if answer["problem"]:
        raise Invalid(f"encoder: {answer['problem']}")
