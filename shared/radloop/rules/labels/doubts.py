"""Labels that the model, fitted without their patient, disagrees with. A blind second read decides."""

from uuid import UUID

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from radloop.rules.audit import record
from radloop.schemas.labels import Doubt, Source
from radloop.schemas.queue import LIVE, PickReason
from radloop.tables.images import Image, is_usable
from radloop.tables.labels import Label
from radloop.tables.projects import Project
from radloop.tables.queue import Task
from radloop.tables.users import User

_SHARE_OF_A_BATCH = 0.05  # a doubted label is often just a hard case, and each costs a read


def list_doubts(db: Session, project: Project) -> list[Doubt]:
    """Worst first. One that a second reader or an adjudicator has seen is doubted no more."""
    names = {finding.key: finding.name for finding in project.findings}
    doubted = {UUID(image_id): key for image_id, key in project.learning.doubts if key in names}
    unchecked = (
        select(Label, Image.reads_wanted)
        .join(Image)
        .where(Label.image_id.in_(doubted), is_usable(project), Label.source != Source.ADJUDICATION)
    )
    labels = {
        label.image_id: (label, wanted)
        for label, wanted in db.execute(unchecked)
        if label.readers < (wanted or 2)
    }
    return [
        Doubt(
            image_id=image_id,
            finding=names[key],
            answer=label.answers[key],
            source=label.source,
            queued=bool(wanted),
        )
        for image_id, key in doubted.items()
        for label, wanted in ([labels[image_id]] if image_id in labels else [])
        if key in label.answers
    ]


def send_doubts(db: Session, project: Project, *, by: User | None) -> int:
    """A cycle keeps a few of the readers' labels waiting. A person sends them all, a table's too."""
    doubts = [doubt for doubt in list_doubts(db, project) if not doubt.queued]
    if by is None:
        waiting = select(func.count()).where(
            Task.project_id == project.id, Task.state.in_(LIVE), Task.reason == PickReason.DOUBT
        )
        room = int(project.settings.batch_size * _SHARE_OF_A_BATCH) - (db.scalar(waiting) or 0)
        doubts = [doubt for doubt in doubts if doubt.source is Source.READER][: max(room, 0)]
    for doubt in doubts:
        image = db.get_one(Image, doubt.image_id)
        image.reads_wanted = db.get_one(Label, image.id).readers + 1
        if not db.scalar(select(Task.id).where(Task.image_id == image.id, Task.state.in_(LIVE)).limit(1)):
            slot = 1 + (db.scalar(select(func.max(Task.slot)).where(Task.image_id == image.id)) or 1)
            db.add(
                Task(
                    project_id=project.id,
                    image_id=image.id,
                    position=project.tasks_placed,
                    slot=slot,
                    reason=PickReason.DOUBT,
                )
            )
            project.tasks_placed += 1
    if by:
        record(db, by, "doubts.send", project_id=project.id, images=len(doubts))
    return len(doubts)
