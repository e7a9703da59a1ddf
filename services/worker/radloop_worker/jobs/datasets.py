"""A project's labels and pool, as arrays. This is the only place where learning gets its data."""

import hashlib
from dataclasses import dataclass
from uuid import UUID

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.embeddings.orm import Embedding
from radloop.embeddings.shards import Place
from radloop.images.orm import Image, in_play
from radloop.labels.orm import Label
from radloop.labels.schemas import CODES
from radloop.patients.orm import Patient
from radloop.patients.schemas import Split
from radloop.projects.orm import Project
from radloop.queue.batches import unlabelled
from radloop_worker.learning.arrays import NOT_READ, Ids, Labels


@dataclass(frozen=True)
class LabelledImages:
    image_ids: list[UUID]
    patients: Ids
    labels: Labels
    findings: list[str]  # keys

    @property
    def id_bytes(self) -> np.typing.NDArray[np.uint8]:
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
class PoolImages:
    image_ids: list[UUID]
    patients: Ids
    places: list[Place]


def labelled_images(db: Session, project: Project, split: Split) -> LabelledImages:
    """Real images only, and only of patients whose split can no longer change."""
    rows = db.execute(
        select(Image.id, Image.patient_id, Label.answers)
        .select_from(Label)
        .join(Image)
        .join(Patient)
        .where(Label.project_id == project.id, in_play(project), ~Image.synthetic)
        .where(Patient.split == split, Patient.split_fixed)
        .order_by(Label.image_id)
    ).all()
    keys = [finding.key for finding in project.findings]
    codes = [[CODES.get(answers.get(key, ""), NOT_READ) for key in keys] for _, _, answers in rows]
    return LabelledImages(
        image_ids=[image_id for image_id, _, _ in rows],
        patients=np.array([patient for _, patient, _ in rows], np.int64),
        labels=np.array(codes, np.int8).reshape(len(rows), len(keys)),
        findings=keys,
    )


def pool_images(db: Session, project: Project, space: str, limit: int | None = None) -> PoolImages:
    """The unlabelled training images that are embedded so far."""
    query = (
        unlabelled(project, Split.TRAIN)
        .join(Embedding, Embedding.image_id == Image.id)
        .where(Embedding.space == space, ~Image.synthetic)
        .add_columns(Image.patient_id, Embedding.shard, Embedding.row)
    )
    rows = db.execute(query.order_by(Image.draw).limit(limit)).all()
    return PoolImages(
        image_ids=[row[0] for row in rows],
        patients=np.array([row[1] for row in rows], np.int64),
        places=[(row[2], row[3]) for row in rows],
    )


def scored_images(db: Session, project: Project, space: str) -> PoolImages:
    """What engineers may see scores for: everything that is embedded, but the test split."""
    query = select(Image.id, Image.patient_id, Embedding.shard, Embedding.row).join(Patient).join(Embedding)
    rows = db.execute(
        query.where(Image.project_id == project.id, Embedding.space == space, Patient.split != Split.TEST)
    ).all()
    return PoolImages(
        [row[0] for row in rows], np.array([row[1] for row in rows]), [(row[2], row[3]) for row in rows]
    )
