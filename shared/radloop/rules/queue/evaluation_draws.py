"""Drawing evaluation images, each with a known chance.

Every image keeps one uniform random number, `draw`. Images are taken in order of draw / weight
(priority sampling; Duffield, Lund and Thorup, 2007), so once the order has reached r, an image's
chance of having been taken is min(1, weight * r). Weights are 1 until a frozen model raises some.
"""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from sqlalchemy import Row, Select, case, exists, func, select, update
from sqlalchemy.orm import Session

from radloop.platform.database.engine import chunks
from radloop.schemas.patients import Split
from radloop.schemas.queue import PickReason
from radloop.tables.embeddings import Embedding
from radloop.tables.images import Image, in_play
from radloop.tables.labels import Label
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.tables.queue import Lease, Task

EVALUATION_SPLITS = (Split.VALIDATION, Split.TEST)
_WEIGHT = func.coalesce(Image.draw_weight, 1.0)
_PRIORITY = Image.draw / _WEIGHT
_MOST_WEIGHTED_PER_CYCLE = 20_000
HEAVIEST = 3.0


def draw(db: Session, project: Project, images: Select[UUID], count: int) -> list[tuple[UUID, float]]:
    """Up to `count` of these images, each with its chance."""
    rows = _first(db, project, images, count + 1)
    reach = rows[count][2] if len(rows) > count else 1.0
    return [(image_id, min(1.0, weight * reach)) for image_id, weight, _ in rows[:count]]


def record_chances(db: Session, project: Project) -> None:
    """An image drawn early could have been drawn since, so its chance rises as the order is worked through."""
    for split in EVALUATION_SPLITS:
        untouched = (~exists().where(Label.image_id == Image.id), ~exists().where(Lease.image_id == Image.id))
        waiting = select(Image.id).join(Patient).where(in_play(project), Patient.split == split, *untouched)
        reach = next((priority for *_, priority in _first(db, project, waiting, 1)), None)
        scaled = _WEIGHT * (1.0 if reach is None else reach)
        chance = (
            select(case((scaled > 1, 1.0), else_=scaled))
            .select_from(Image)
            .join(Patient)
            .where(Image.id == Task.image_id, Patient.split == split)
            .scalar_subquery()
        )
        drawn = update(Task).where(
            Task.project_id == project.id, Task.reason == PickReason.EVALUATION, Task.probability < chance
        )
        db.execute(drawn.values(probability=chance), execution_options={"synchronize_session": False})


def _first(
    db: Session, project: Project, images: Select[UUID], count: int
) -> Sequence[Row[*tuple[Any, ...]]]:
    """By priority, with their weights and priorities. Only `draw` has an index, but it bounds the priority."""
    weighed = images.add_columns(_WEIGHT, _PRIORITY).limit(count)
    rows = db.execute(weighed.order_by(Image.draw)).all()
    if not project.oversampling or not rows:
        return rows
    bound = HEAVIEST * max(priority for *_, priority in rows)
    return db.execute(weighed.where(Image.draw <= bound * (1 + 1e-9)).order_by(_PRIORITY)).all()


def unweighted_images(db: Session, project: Project, space: str) -> list[UUID]:
    """Read ones too: their chances must follow the same weights as the rest."""
    embedded = exists().where(Embedding.image_id == Image.id, Embedding.space == space)
    images = (
        select(Image.id).join(Patient).where(in_play(project), Patient.split.in_(EVALUATION_SPLITS), embedded)
    )
    return list(db.scalars(images.where(Image.draw_weight.is_(None)).limit(_MOST_WEIGHTED_PER_CYCLE)))


def set_weights(db: Session, project: Project, weights: Mapping[UUID, float]) -> None:
    if weights:
        assert max(weights.values()) <= HEAVIEST
        record_chances(db, project)  # as they stood under the old weights
    for weight in set(weights.values()):
        for image_ids in chunks(image_id for image_id, each in weights.items() if each == weight):
            db.execute(update(Image).where(Image.id.in_(image_ids)).values(draw_weight=weight))
