"""Which objects the database refers to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Result, Select, select
from sqlalchemy.orm import Session

from radloop.embeddings.orm import Embedding
from radloop.embeddings.shards import shard_key
from radloop.images import storage
from radloop.images.orm import Image
from radloop.images.schemas import ImageStatus
from radloop.models.orm import ModelVersion
from radloop.models.registry import model_key
from radloop.projects.orm import Project
from radloop.synthetic.orm import Generator
from radloop.synthetic.schemas import GeneratorState
from radloop.volumes.nifti import NIFTI
from radloop.volumes.orm import Slice

_MAY_HAVE_NO_VOLUME = (ImageStatus.ARRIVING, ImageStatus.UNUSABLE)


@dataclass(frozen=True, slots=True)
class Item:
    key: str
    owner: str
    required: bool = True


def every_object(db: Session) -> Iterator[Item]:
    images = select(Image.id, Image.storage_id, Image.media_type, Image.status)
    for image_id, storage_id, media_type, status in _rows(
        db, images.where(Image.status != ImageStatus.DISCARDED)
    ):
        for key in storage.keys_of(storage_id, volume=media_type == NIFTI):
            yield Item(key, f"image {image_id}", status not in _MAY_HAVE_NO_VOLUME)
    for image_id, storage_id in _rows(db, select(Slice.image_id, Slice.storage_id)):
        yield Item(storage.file_key(storage_id), f"a slice of image {image_id}")
    generators = select(Generator.id, Generator.storage_id).where(Generator.state != GeneratorState.WITHDRAWN)
    for generator_id, storage_id in _rows(db, generators):
        for key in storage.keys_of(storage_id, volume=False):
            yield Item(key, f"generator {generator_id}")
    yield from _model_files(db)
    yield from derived_objects(db)


def derived_objects(db: Session) -> Iterator[Item]:
    """What cycles can work out again."""
    for space, shard in _rows(db, select(Embedding.space, Embedding.shard).distinct()):
        yield Item(shard_key(space, shard), "embeddings")
    for project_id, key in _rows(
        db, select(Project.id, Project.scores_key).where(Project.scores_key.is_not(None))
    ):
        yield Item(key, f"the scores of project {project_id}")


def _model_files(db: Session) -> Iterator[Item]:
    owners: dict[str, str] = {}
    for project_id, encoder, ensemble in _rows(db, select(Project.id, Project.encoder, Project.ensemble)):
        files = [encoder] + ([ensemble, ensemble["encoder"]] if ensemble else [])
        owners |= {each["sha256"]: f"project {project_id}" for each in files if each}
    versions = select(
        ModelVersion.project_id, ModelVersion.version, ModelVersion.sha256, ModelVersion.encoder
    )
    for project_id, version, sha256, encoder in _rows(db, versions):
        owners |= dict.fromkeys((sha256, encoder["sha256"]), f"model {version} of project {project_id}")
    yield from (Item(model_key(sha256), owner) for sha256, owner in owners.items())


def _rows(db: Session, query: Select[*tuple[Any, ...]]) -> Result[*tuple[Any, ...]]:
    return db.execute(query.execution_options(yield_per=5000))
