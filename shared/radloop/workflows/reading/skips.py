"""A reader's report that an image should not be read, and taking it back."""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from radloop.errors import Conflict, Invalid
from radloop.rules.audit import record
from radloop.rules.queue.batches import drop_unservable_tasks
from radloop.rules.queue.leases import leased_task
from radloop.rules.synthetic.lineage import deformed_from
from radloop.schemas.images import ImageStatus, ReviewAction
from radloop.schemas.queue import SkipIn, SkipReason, TaskState
from radloop.tables.base import utcnow
from radloop.tables.images import Image
from radloop.tables.queue import Skip, Task
from radloop.tables.users import User
from radloop.workflows.curation.status import move_images


def skip_task(db: Session, task_id: UUID, given: SkipIn, *, by: User) -> None:
    """The image leaves the queue for everyone, until the reader takes this back or an engineer overrules it."""
    project, task = leased_task(db, task_id, by)
    own = db.get_one(Image, task.image_id)
    image = db.get(Image, given.image_id) if given.image_id else own
    if image is None or (image.patient_id, image.study_uid) != (own.patient_id, own.study_uid):
        raise Invalid("That image is not a view of this task's study.")
    if given.reason is SkipReason.IMPLAUSIBLE_SYNTHETIC and not image.synthetic:
        raise Invalid("This image is not synthetic.")
    earlier = db.get(Skip, (task.id, by.id, image.id))
    if image.is_erased or (earlier and earlier.reason is given.reason):
        return

    if given.reason is SkipReason.VISIBLE_IDENTIFIER:
        move_images(db, project, deformed_from(db, image.id), ReviewAction.HOLD, reported(given.reason))
        move_images(db, project, [image.id], ReviewAction.HOLD, reported(given.reason))
    else:
        move_images(db, project, [image.id], ReviewAction.EXCLUDE, reported(given.reason))
    db.merge(
        Skip(
            task_id=task.id,
            user_id=by.id,
            image_id=image.id,
            reason=given.reason,
            comment=given.comment.strip(),
            created_at=utcnow(),
        )
    )
    record(db, by, "task.skip", project_id=project.id, subject=image.id, reason=given.reason)


def undo_skips(db: Session, task_id: UUID, *, seconds: float, by: User) -> None:
    """All of the reader's on this task, which is then theirs again for `seconds`."""
    project, task = leased_task(db, task_id, by)
    for skip in skips_of(db, task, by):
        _check_stands_alone(db, skip)
        if skip.image_id == task.image_id and task.state is TaskState.WITHDRAWN:
            task.hold(by.id, until=utcnow() + timedelta(seconds=seconds))
        db.delete(skip)
        if skip.reason is SkipReason.VISIBLE_IDENTIFIER:
            # The film that a synthetic image was made from stays held: other reports may rest on it.
            move_images(db, project, [skip.image_id], ReviewAction.RELEASE, None)
        else:
            move_images(db, project, [skip.image_id], ReviewAction.INCLUDE, None)
        record(db, by, "task.unskip", project_id=project.id, subject=skip.image_id)
    drop_unservable_tasks(db, project)


def skips_of(db: Session, task: Task, reader: User) -> Sequence[Skip]:
    return db.scalars(select(Skip).where(Skip.task_id == task.id, Skip.user_id == reader.id)).all()


def reported(reason: SkipReason) -> str:
    return f"A reader reported: {reason.replace('_', ' ')}."


def _check_stands_alone(db: Session, skip: Skip) -> None:
    """A reader undoes only their own act: never another's report, or what an engineer has decided since."""
    image = db.get_one(Image, skip.image_id)
    if image.status is ImageStatus.READY:
        return
    others = exists().where(Skip.image_id == image.id, Skip.user_id != skip.user_id)
    moved_since = image.moved_at is not None and image.moved_at > skip.created_at
    if image.status_reason != reported(skip.reason) or moved_since or db.scalar(select(others)):
        raise Conflict(
            "Someone else has reported or reviewed this image too, so only an engineer can put it back."
        )
