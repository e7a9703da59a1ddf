"""Changing images' status. What happens to a real image happens to those that were generated from it."""

from collections.abc import Collection
from uuid import UUID

from sqlalchemy import ColumnElement, delete, update
from sqlalchemy.orm import Session

from radloop.database.base import utcnow
from radloop.database.engine import chunks
from radloop.images.orm import Image, Trash
from radloop.images.schemas import ImageStatus, ReviewAction
from radloop.images.trash import forget_pixels
from radloop.masks.orm import Mask
from radloop.projects.orm import Project
from radloop.queue.batches import drop_unservable_tasks
from radloop.queue.second_reads import balance_tasks
from radloop.synthetic.lineage import FOLLOWED, made_from, withdraw_generators
from radloop.volumes.orm import Series, Slice

_READY, _HELD, _EXCLUDED, _DISCARDED, *_ = ImageStatus
# The status that each action gives, and those that it applies to. Only `release` ever ends a hold.
_MOVES = {
    ReviewAction.RELEASE: (_READY, [_HELD]),
    ReviewAction.INCLUDE: (_READY, [_EXCLUDED]),
    ReviewAction.EXCLUDE: (_EXCLUDED, [_READY]),
    ReviewAction.HOLD: (_HELD, [_READY, _EXCLUDED]),
    ReviewAction.DISCARD: (_DISCARDED, [each for each in ImageStatus if each is not _DISCARDED]),
}


def move_images(
    db: Session, project: Project, image_ids: Collection[UUID], action: ReviewAction, reason: str | None
) -> list[UUID]:
    """`project` is locked. Returns those of `image_ids` that changed. Reads are kept, whatever happens."""
    moved = _move(db, image_ids, action, reason)
    if not moved:
        return []
    status, derived = _MOVES[action][0], made_from(db, moved)
    if status is _READY:  # one that a reader rejected stays rejected
        followers = _move(db, derived, action, None, Image.status_reason == FOLLOWED)
    else:
        was_ready = _move(db, derived, action, FOLLOWED, Image.status == _READY)
        followers = was_ready + _move(db, derived, action, Image.status_reason)
    if status in (_HELD, _DISCARDED):
        withdraw_generators(db, moved)
    drop_unservable_tasks(db, project)
    balance_tasks(db, project, moved + followers)
    return moved


def _move(
    db: Session, image_ids: Collection[UUID], action: ReviewAction, reason: object, *only: ColumnElement[bool]
) -> list[UUID]:
    status, applies_to = _MOVES[action]
    moved: list[UUID] = []
    for chunk in chunks(image_ids):
        move = update(Image).where(Image.id.in_(chunk), Image.status.in_(applies_to), *only)
        rows = db.execute(
            move.values(status=status, status_reason=reason, moved_at=utcnow()).returning(
                Image.id, Image.storage_id
            )
        ).all()
        if status is _DISCARDED:
            forget_pixels(db, rows)
            # Now it names no object, even while the old ones wait in the trash.
            db.execute(
                update(Image).where(Image.id.in_([each for each, _ in rows])).values(storage_id=Image.id)
            )
            db.execute(delete(Mask).where(Mask.image_id.in_(chunk)))
            slices = db.scalars(delete(Slice).where(Slice.image_id.in_(chunk)).returning(Slice.storage_id))
            db.add_all(Trash(storage_id=storage_id) for storage_id in slices.all())
            db.execute(update(Series).where(Series.image_id.in_(chunk)).values(due_at=None))
        moved += [image_id for image_id, _ in rows]
    return moved
