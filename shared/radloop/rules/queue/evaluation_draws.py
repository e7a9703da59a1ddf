"""Drawing evaluation images, each with a known inclusion probability.

Every image keeps one uniform random key, `Image.random_key`, and images are taken in its order. Once all keys below a
cutoff have been taken, that cutoff is each image's probability of being among them.
"""

from typing import NamedTuple
from uuid import UUID

from sqlalchemy import Select, exists, select, update
from sqlalchemy.orm import Session

from radloop.schemas.patients import Split
from radloop.schemas.queue import PickReason
from radloop.tables.images import Image, is_usable
from radloop.tables.labels import awaits_a_read
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.tables.queue import Lease, Task


class Sample(NamedTuple):
    image_ids: list[UUID]
    inclusion_probability: float


def evaluation_splits(db: Session, project: Project) -> list[Split]:
    """With `external` only if there is a cohort, since finding a split empty takes a scan."""
    has_cohort = db.scalar(select(exists().where(Image.project_id == project.id, Image.cohort.is_not(None))))
    return [Split.VALIDATION, Split.TEST, *[Split.EXTERNAL] * bool(has_cohort)]


def draw(db: Session, images: Select[UUID], count: int) -> Sample:
    """Up to `count` of these images."""
    rows = db.execute(images.add_columns(Image.random_key).order_by(Image.random_key).limit(count + 1)).all()
    cutoff = rows[count].random_key if len(rows) > count else 1.0
    return Sample([row.id for row in rows[:count]], cutoff)


def update_inclusion_probabilities(db: Session, project: Project) -> None:
    """An image drawn early could have been drawn since, so its probability rises with the cutoff.

    None is lowered, so an image that was drawn more readily than others keeps the higher one on record.
    """
    untouched = (awaits_a_read(), ~exists().where(Lease.image_id == Image.id))
    for split in evaluation_splits(db, project):
        waiting = select(Image.id).join(Patient).where(is_usable(project), Patient.split == split, *untouched)
        cutoff = draw(db, waiting, 0).inclusion_probability
        in_split = exists().where(
            Image.id == Task.image_id, Patient.id == Image.patient_id, Patient.split == split
        )
        drawn = update(Task).where(
            Task.project_id == project.id, Task.reason == PickReason.EVALUATION, in_split
        )
        db.execute(
            drawn.where(Task.probability < cutoff).values(probability=cutoff),
            execution_options={"synchronize_session": False},
        )
