"""Which objects the database refers to."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from uuid import UUID

from sqlalchemy import Result, Select, select
from sqlalchemy.orm import Session

from radloop.imaging.ct.nifti import NIFTI
from radloop.rules.embeddings.shards import shard_key
from radloop.rules.images import storage
from radloop.rules.models.registry import model_key
from radloop.schemas.images import DELETED, ImageStatus
from radloop.schemas.synthetic import GeneratorState
from radloop.tables.embeddings import Embedding
from radloop.tables.images import Image
from radloop.tables.learning import LearningState
from radloop.tables.models import ModelVersion
from radloop.tables.synthetic import Generator
from radloop.tables.volumes import Slice

_MAY_HAVE_NO_VOLUME = (ImageStatus.ARRIVING, ImageStatus.UNUSABLE)


class Kind(StrEnum):
    IMAGE = "image"  # its file, and what is derived from that
    SLICE = "slice"
    GENERATOR = "generator"
    SAMPLE_SHEET = "sample sheet"
    MODEL = "model"
    SHARD = "shard"
    SCORES = "scores"


@dataclass(frozen=True, slots=True)
class Item:
    key: str
    kind: Kind
    owner: str
    required: bool = True
    image_id: UUID | None = None


def every_object(db: Session) -> Iterator[Item]:
    images = select(Image.id, Image.storage_id, Image.media_type, Image.status)
    for image_id, storage_id, media_type, status in _rows(db, images.where(Image.status.not_in(DELETED))):
        for key in storage.keys_of(storage_id, volume=media_type == NIFTI):
            yield Item(key, Kind.IMAGE, f"image {image_id}", status not in _MAY_HAVE_NO_VOLUME, image_id)
    for image_id, storage_id in _rows(db, select(Slice.image_id, Slice.storage_id)):
        yield Item(storage.file_key(storage_id), Kind.SLICE, f"a slice of image {image_id}")
    generators = select(Generator.id, Generator.storage_id).where(Generator.state != GeneratorState.WITHDRAWN)
    for generator_id, storage_id in _rows(db, generators):
        yield Item(storage.file_key(storage_id), Kind.GENERATOR, f"generator {generator_id}")
        yield Item(storage.preview_key(storage_id), Kind.SAMPLE_SHEET, f"generator {generator_id}")
    yield from _model_files(db)
    yield from derived_objects(db)


def derived_objects(db: Session) -> Iterator[Item]:
    """What cycles can work out again."""
    for space, shard in _rows(db, select(Embedding.space, Embedding.shard).distinct()):
        yield Item(shard_key(space, shard), Kind.SHARD, "embeddings")
    scores = select(LearningState.project_id, LearningState.scores_key)
    for project_id, key in _rows(db, scores.where(LearningState.scores_key.is_not(None))):
        yield Item(key, Kind.SCORES, f"the scores of project {project_id}")


def _model_files(db: Session) -> Iterator[Item]:
    owners: dict[str, str] = {}
    in_use = select(LearningState.project_id, LearningState.encoder, LearningState.ensemble)
    for project_id, encoder, ensemble in _rows(db, in_use):
        files = [encoder] + ([ensemble, ensemble["encoder"]] if ensemble else [])
        owners |= {each["sha256"]: f"project {project_id}" for each in files if each}
    versions = select(
        ModelVersion.project_id, ModelVersion.version, ModelVersion.sha256, ModelVersion.encoder
    )
    for project_id, version, sha256, encoder in _rows(db, versions):
        owners |= dict.fromkeys((sha256, encoder["sha256"]), f"model {version} of project {project_id}")
    yield from (Item(model_key(sha256), Kind.MODEL, owner) for sha256, owner in owners.items())


def _rows(db: Session, query: Select[*tuple[Any, ...]]) -> Result[*tuple[Any, ...]]:
    return db.execute(query.execution_options(yield_per=5000))
