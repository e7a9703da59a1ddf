"""A project's labels and pool, as arrays. This is the only place where learning gets its data."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import JSON, Text, cast, exists, func, null, select, type_coerce
from sqlalchemy.orm import Session

from radloop.rules.embeddings.shards import Places
from radloop.schemas.labels import CODES, Source
from radloop.schemas.patients import Split
from radloop.schemas.queue import TaskState
from radloop.schemas.synthetic import GeneratorState
from radloop.tables.embeddings import Embedding
from radloop.tables.images import Image, is_usable
from radloop.tables.labels import Label
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.tables.queue import Skip, Task
from radloop.tables.synthetic import Generator, Provenance
from radloop.workflows.upkeep.embedding_checks import CHECKSUM
from radloop_worker.learning.arrays import NOT_READ, Floats, Ids, Labels

_SCORED = (Split.TRAIN, Split.VALIDATION)
_EMBEDDED = np.dtype(
    [
        ("id", "V16"),
        ("patient", "i8"),
        ("hint", "f4"),
        ("shard", "V16"),
        ("row", "i4"),
        ("checksum", "i8"),
        ("pool", "?"),
        ("unlabelled", "?"),
        ("random_key", "f8"),
    ]
)


@dataclass(frozen=True)
class LabelledImages:
    image_ids: list[UUID]
    patients: Ids
    labels: Labels
    findings: list[str]  # keys
    views: list[str | None]
    # Why each was queued, and its chance of that; None and NaN where a table labelled it.
    reasons: list[str | None]
    inclusion_probabilities: Floats

    @property
    def id_bytes(self) -> NDArray[np.uint8]:
        """(images, 16)"""
        return np.frombuffer(b"".join(image_id.bytes for image_id in self.image_ids), np.uint8).reshape(
            -1, 16
        )

    @property
    def digest(self) -> str:
        return hashlib.sha256(
            self.id_bytes.tobytes() + self.labels.tobytes() + repr(self.findings).encode()
        ).hexdigest()


@dataclass(frozen=True)
class SyntheticImages:
    images: LabelledImages
    read: int  # the first so many of them
    # Reads that have gone on the generators now in use, and on imported synthetic images.
    spent: int


@dataclass(frozen=True)
class EmbeddedImages:
    """The training and validation images that are embedded so far, in random order."""

    image_ids: NDArray[np.void]  # of 16 bytes
    patients: Ids
    hints: Floats
    places: Places
    pool: Ids  # which of them are real training images that await a read
    unlabelled: Ids  # those of the pool that no table labels in part


def labelled_images(db: Session, project: Project, split: Split) -> LabelledImages:
    """Real images only, and only of patients whose split can no longer change."""
    first_task = (Task.image_id == Image.id) & (Task.slot == 1) & (Task.state == TaskState.DONE)
    found = db.execute(
        select(Image.id, Image.patient_id, Image.view, Label.answers, Task.reason, Task.probability)
        .select_from(Label)
        .join(Image)
        .join(Patient)
        .outerjoin(Task, first_task)
        .where(Label.project_id == project.id, is_usable(project), ~Image.synthetic)
        .where(Patient.split == split, Patient.split_fixed)
        .order_by(Label.image_id)
    )
    return _as_arrays(project, list({row.id: row for row in found}.values()))


def synthetic_images(db: Session, project: Project, most: int) -> SyntheticImages:
    """Those that a reader has read; then, if the project allows it, the latest and most informative of the rest."""
    is_read = func.coalesce(Label.source != Source.TABLE, False)
    answers = type_coerce(func.coalesce(Label.answers, Provenance.target), JSON).label("answers")
    query = (
        select(
            Image.id,
            Image.patient_id,
            Image.view,
            answers,
            null().label("reason"),
            null().label("probability"),
        )
        .add_columns(is_read.label("is_read"))
        .select_from(Image)
        .join(Patient)
        .outerjoin(Label)
        .outerjoin(Provenance, Provenance.image_id == Image.id)
        .where(is_usable(project), Image.synthetic, Patient.split == Split.TRAIN, answers.is_not(None))
        .order_by(
            is_read.desc(), Provenance.round.desc().nulls_last(), Provenance.informativeness.desc(), Image.id
        )
    )
    allowed = query if project.settings.train_on_unread_synthetic else query.where(is_read)
    rows = db.execute(allowed.limit(most)).all()
    # Rejections count too: each took a reader's time, unless it was on a contact sheet.
    answered = exists().where(Skip.image_id == Image.id) | is_read
    earlier = exists().where(Provenance.image_id == Image.id, Generator.id == Provenance.generator_id)
    spent = (
        select(func.count())
        .select_from(Image)
        .outerjoin(Label)
        .where(Image.project_id == project.id, Image.synthetic)
    )
    spent = spent.where(answered, ~earlier.where(Generator.state != GeneratorState.CURRENT))
    return SyntheticImages(
        _as_arrays(project, rows), sum(bool(row.is_read) for row in rows), db.scalar(spent) or 0
    )


def _as_arrays(project: Project, rows: Sequence[Any]) -> LabelledImages:
    keys = [finding.key for finding in project.findings]
    codes = [[CODES.get(row.answers.get(key, ""), NOT_READ) for key in keys] for row in rows]
    return LabelledImages(
        image_ids=[row.id for row in rows],
        patients=np.array([row.patient_id for row in rows], np.int64),
        labels=np.array(codes, np.int8).reshape(len(rows), len(keys)),
        findings=keys,
        views=[row.view for row in rows],
        reasons=[row.reason for row in rows],
        inclusion_probabilities=np.array([row.probability for row in rows], np.float32),
    )


def embedded_images(db: Session, project: Project, space: str) -> EmbeddedImages:
    in_pool = (Patient.split == Split.TRAIN) & func.coalesce(Label.partial, True) & ~Image.synthetic
    unlabelled = in_pool & Label.image_id.is_(None)
    # Ids come as text, and the order is made here: the database would visit the rows at random, many times slower.
    columns = (cast(Image.id, Text), Image.patient_id, Image.hint, cast(Embedding.shard, Text), Embedding.row)
    query = (
        select(*columns, CHECKSUM, in_pool, unlabelled, Image.random_key)
        .select_from(Image)
        .join(Patient)
        .join(Embedding)
        .outerjoin(Label)
    )
    query = query.where(is_usable(project), Embedding.space == space, Patient.split.in_(_SCORED))
    query = query.where(Patient.project_id == project.id)  # in which order images mostly lie on the disk
    shard_id = cache(lambda text: UUID(text).bytes)
    parts = [np.zeros(0, _EMBEDDED)]
    for rows in db.connection().execute(query.execution_options(yield_per=20_000)).partitions():
        plain = [
            (bytes.fromhex(image.replace("-", "")), patient, hint, shard_id(shard), *rest)
            for image, patient, hint, shard, *rest in rows
        ]
        parts.append(np.array(plain, _EMBEDDED))
    table = np.concatenate(parts)
    table = table[np.argsort(table["random_key"])]
    return EmbeddedImages(
        table["id"].copy(),
        table["patient"].copy(),
        table["hint"].copy(),
        table[["shard", "row", "checksum"]],
        np.flatnonzero(table["pool"]),
        np.flatnonzero(table["unlabelled"]),
    )


def projection_sample(db: Session, project: Project, size: int) -> list[UUID]:
    """A random sample of real training images."""
    sample = (
        select(Image.id)
        .join(Patient)
        .where(is_usable(project), Patient.split == Split.TRAIN, ~Image.synthetic)
    )
    return list(db.scalars(sample.order_by(Image.random_key).limit(size)))
