"""Changing images' status. What happens to a real image happens to those that were generated from it."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, case, delete, update
from sqlalchemy.orm import Session

from radloop.platform.database.engine import chunks
from radloop.rules.images.trash import forget_masks, forget_pixels
from radloop.rules.queue.batches import drop_unservable_tasks
from radloop.rules.queue.second_reads import balance_tasks
from radloop.rules.synthetic.lineage import FOLLOWED, made_from, withdraw_generators
from radloop.schemas.images import DELETED, ImageStatus, ReviewAction
from radloop.tables.base import utcnow
from radloop.tables.images import Image, Trash
from radloop.tables.projects import Project
from radloop.tables.volumes import Series, Slice

_READY = ImageStatus.READY
_HELD = ImageStatus.HELD
_EXCLUDED = ImageStatus.EXCLUDED
_DISCARDED = ImageStatus.DISCARDED
# The status that each action gives, and those that it applies to. Only `release` ever ends a hold.
_MOVES = {
    ReviewAction.RELEASE: (_READY, [_HELD]),
    ReviewAction.INCLUDE: (_READY, [_EXCLUDED]),
    ReviewAction.EXCLUDE: (_EXCLUDED, [_READY]),
    ReviewAction.HOLD: (_HELD, [_READY, _EXCLUDED]),
    ReviewAction.DISCARD: (_DISCARDED, [each for each in ImageStatus if each not in DELETED]),
}


def movable(action: ReviewAction) -> ColumnElement[bool]:
    return Image.status.in_(_MOVES[action][1])


def move_images(
    db: Session, project: Project, image_ids: Collection[UUID], action: ReviewAction, reason: str | None
) -> list[UUID]:
    """`project` is locked. Returns those of `image_ids` that changed. Reads are kept, whatever happens."""
    moved = _move(db, image_ids, action, reason)
    if not moved:
        return []
    status = _MOVES[action][0]
    derived = made_from(db, moved)
    if status is _READY:  # one that a reader rejected stays rejected
        followers = _move(db, derived, action, None, Image.status_reason == FOLLOWED)
    else:
        followers = _move(db, derived, action, FOLLOWED)
    if status in (_HELD, _DISCARDED):
        withdraw_generators(db, moved)
    drop_unservable_tasks(db, project)
    balance_tasks(db, project, moved + followers)
    return moved


def _move(
    db: Session,
    image_ids: Collection[UUID],
    action: ReviewAction,
    reason: str | None,
    *only: ColumnElement[bool],
) -> list[UUID]:
    status = _MOVES[action][0]
    values = _columns_after(action, reason)
    moved: list[UUID] = []
    for chunk in chunks(image_ids):
        move = update(Image).where(Image.id.in_(chunk), movable(action), *only)
        rows = db.execute(move.values(values).returning(Image.id, Image.storage_id)).all()
        if status is _DISCARDED:
            forget_pixels(db, rows)
            # Now it names no object, even while the old ones wait in the trash.
            db.execute(
                update(Image).where(Image.id.in_([each for each, _ in rows])).values(storage_id=Image.id)
            )
            forget_masks(db, chunk)
            slices = db.scalars(delete(Slice).where(Slice.image_id.in_(chunk)).returning(Slice.storage_id))
            db.add_all(Trash(storage_id=storage_id) for storage_id in slices.all())
            db.execute(update(Series).where(Series.image_id.in_(chunk)).values(due_at=None))
        moved += [image_id for image_id, _ in rows]
    return moved


def _columns_after(action: ReviewAction, reason: str | None) -> dict[str, Any]:
    """An exclusion outlasts a hold."""
    columns: dict[str, Any] = {"status": _MOVES[action][0], "status_reason": reason, "moved_at": utcnow()}
    if action is ReviewAction.HOLD:
        columns["excluded_before_hold"] = case((Image.status == _EXCLUDED, Image.status_reason))
    elif action is ReviewAction.RELEASE:
        columns["status"] = case((Image.excluded_before_hold.is_(None), _READY.value), else_=_EXCLUDED.value)
        columns["status_reason"] = Image.excluded_before_hold
        columns["excluded_before_hold"] = None
    elif action is ReviewAction.DISCARD:
        columns["damaged"] = False
    return columns
