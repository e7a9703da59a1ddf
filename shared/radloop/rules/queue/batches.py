"""Filling the queue: training picks, with evaluation images mixed in unmarked."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, Select, and_, delete, exists, insert, select, update
from sqlalchemy.orm import Session, aliased

from radloop.platform.database.engine import chunks
from radloop.rules.queue.evaluation_draws import Sample, draw, evaluation_splits
from radloop.schemas.labels import Source
from radloop.schemas.patients import Split
from radloop.schemas.queue import LIVE, PickReason, TaskState
from radloop.tables.images import Image, is_usable
from radloop.tables.labels import Label, awaits_a_read
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.tables.queue import Lease, Task
from radloop.tables.synthetic import Provenance


@dataclass(frozen=True)
class Pick:
    image_id: UUID
    reason: PickReason
    probability: float | None = None
    scores: dict[str, float] | None = None


def unlabelled(project: Project, split: Split) -> Select[UUID]:
    """With those that tables label only in part."""
    return select(Image.id).join(Patient).where(is_usable(project), Patient.split == split, awaits_a_read())


def add_batch(
    db: Session, project: Project, size: int, ranked: Sequence[Pick] = (), cycle_id: int | None = None
) -> int:
    """Queue up to `size` images, `ranked` first and random ones after. Returns how many there were."""
    share = project.settings.evaluation_share
    training = _training_picks(db, project, size, ranked)
    wanted = max(_round_fairly(size * share), size - len(training)) if share else 0
    evaluation = _evaluation_picks(db, project, wanted)
    real = training[: size - len(evaluation)]
    synthetic = _synthetic_picks(db, project, size, size - len(evaluation), len(real))
    real = real[: size - len(evaluation) - len(synthetic)]
    picks = _interleave(real, evaluation, synthetic)
    if picks:
        rows = [
            vars(pick) | {"project_id": project.id, "cycle_id": cycle_id, "position": position}
            for position, pick in enumerate(picks, project.tasks_placed)
        ]
        project.tasks_placed += len(picks)
        db.execute(insert(Task), rows)
    return len(picks)


def replace_queue(
    db: Session, project: Project, size: int, ranked: Sequence[Pick], cycle_id: int | None
) -> int:
    """A fresh ranking replaces the tasks that nobody has been given yet. Second reads keep their place."""
    db.execute(delete(Task).where(Task.project_id == project.id, awaiting_first_read(), ~_ever_leased()))
    return add_batch(db, project, size, ranked, cycle_id)


def requeue(db: Session, project: Project) -> None:
    """Deal the waiting tasks again, in their order, so that new synthetic images get their places among them."""
    waiting = select(Task).where(Task.project_id == project.id, awaiting_first_read(), ~_ever_leased())
    tasks = db.scalars(waiting.order_by(Task.position)).all()
    picks = [Pick(task.image_id, task.reason, scores=task.scores) for task in tasks]
    replace_queue(
        db, project, max(project.settings.batch_size, len(tasks)), picks, tasks[0].cycle_id if tasks else None
    )


def waiting_synthetic(project: Project) -> Select[UUID]:
    """The unread ones, in the order of the queue: the latest round first, and its most informative first."""
    images = unlabelled(project, Split.TRAIN).outerjoin(Provenance, Provenance.image_id == Image.id)
    return images.where(Image.synthetic).order_by(
        Provenance.round.desc().nulls_last(), Provenance.informativeness.desc(), Image.random_key
    )


def drop_waiting_tasks(db: Session, images: Select[UUID] | Sequence[UUID]) -> None:
    """Take these images out of the queue. Whoever holds one may still finish it."""
    drop_tasks(db, and_(Task.image_id.in_(images), awaiting_first_read()))


def drop_answered_tasks(db: Session, project: Project) -> None:
    drop_tasks(db, and_(Task.project_id == project.id, awaiting_first_read(), answered_by_tables()))


def answered_by_tables() -> ColumnElement[bool]:
    """Of a task."""
    return exists().where(Label.image_id == Task.image_id, Label.source == Source.TABLE, ~Label.partial)


def awaiting_first_read() -> ColumnElement[bool]:
    return and_(Task.state == TaskState.OPEN, Task.slot == 1)


def drop_unservable_tasks(db: Session, project: Project) -> None:
    """Withdraw every task whose image is no longer in play, even from its holder."""
    servable = exists().where(Image.id == Task.image_id, is_usable(project))
    drop_tasks(db, and_(Task.project_id == project.id, Task.state.in_(LIVE), ~servable))


def drop_tasks(db: Session, which: ColumnElement[bool]) -> None:
    db.execute(delete(Task).where(which, ~_ever_leased()))
    db.execute(
        update(Task).where(which).values(state=TaskState.WITHDRAWN, holder_id=None, lease_expires_at=None)
    )


def _ever_leased() -> ColumnElement[bool]:
    return exists().where(Lease.task_id == Task.id)


def _unqueued(project: Project, split: Split) -> Select[UUID]:
    return unlabelled(project, split).where(~_queued())


def _queued() -> ColumnElement[bool]:
    task = aliased(Task)
    return exists().where(task.image_id == Image.id, task.state.in_(LIVE))


def _draw(db: Session, images: Select[UUID], count: int) -> list[UUID]:
    return list(db.scalars(images.order_by(Image.random_key).limit(count))) if count > 0 else []


def _training_picks(db: Session, project: Project, size: int, ranked: Sequence[Pick]) -> list[Pick]:
    pool = _unqueued(project, Split.TRAIN).where(~Image.synthetic)
    # Readers and tables went on while the ranking was made.
    free = {
        image_id
        for chunk in chunks(ranked)
        for image_id in db.scalars(pool.where(Image.id.in_([p.image_id for p in chunk])))
    }
    picks = [pick for pick in ranked if pick.image_id in free]
    if len(picks) < size:
        picks += [
            Pick(each, PickReason.RANDOM) for each in _draw(db, pool, size + len(picks)) if each not in free
        ]
    return picks[:size]


def _synthetic_picks(db: Session, project: Project, size: int, places: int, real: int) -> list[Pick]:
    """At most their share of the batch while real images remain, and any of the `places` that those leave."""
    share = project.settings.synthetic_share
    if not share or project.synthetic_stopped:
        return []
    count = min(max(int(size * share + 1e-6), places - real), places)
    image_ids = db.scalars(waiting_synthetic(project).where(~_queued()).limit(count))
    return [Pick(image_id, PickReason.SYNTHETIC) for image_id in image_ids]


def _evaluation_picks(db: Session, project: Project, count: int) -> list[Pick]:
    """An equal share from each split: validation is the smallest, but live decisions wait on it."""
    if not count:
        return []
    pools = [_unqueued(project, split) for split in evaluation_splits(db, project)]
    sizes = [len(_draw(db, pool, count)) for pool in pools]
    samples: list[Sample] = []
    # The smallest first, so that the others make up what it lacks.
    for size, pool in sorted(zip(sizes, pools, strict=True), key=lambda pair: pair[0]):
        share = min(size, _round_fairly(count / (len(pools) - len(samples))))
        samples.append(draw(db, pool, share))
        count -= share
    picks = [
        [Pick(image_id, PickReason.EVALUATION, sample.inclusion_probability) for image_id in sample.image_ids]
        for sample in samples
    ]
    return _interleave(*picks)


def _interleave(*kinds: list[Pick]) -> list[Pick]:
    """Spread each kind evenly, in its own order, with jitter so that a reader cannot count places."""
    placed: list[tuple[float, Any]] = [
        ((place + random.random()) / len(kind), pick) for kind in kinds for place, pick in enumerate(kind)
    ]
    return [pick for _, pick in sorted(placed, key=lambda pair: pair[0])]


def _round_fairly(number: float) -> int:
    """Up or down at random, so that small batches get their share on average."""
    return int(round(number, 6) + random.random())
