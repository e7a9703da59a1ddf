"""Whether what is stored is whole, and repairing what can be. The server may be running."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from uuid import UUID

import numpy as np
from safetensors.numpy import load
from sqlalchemy import select, text
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Conflict, Damaged, NotFound
from radloop.imaging.ct.nifti import read_nifti
from radloop.imaging.ct.preparation import Prepared
from radloop.imaging.dicom import read_dicom
from radloop.imaging.radiograph.picture import decode_png
from radloop.platform.database.migrate import require_current
from radloop.platform.objects.reading import read_object
from radloop.rules.backup_holds import holding_deletions
from radloop.rules.images import storage
from radloop.rules.instance.setup import check_key
from radloop.rules.labels.derive import derive, reads_of
from radloop.rules.models import registry
from radloop.rules.models.scores import read_scores
from radloop.rules.projects.lock import lock_project
from radloop.schemas.audit import AuditCheck
from radloop.schemas.images import DELETED
from radloop.tables.audit_seals import check_chain
from radloop.tables.images import Image
from radloop.tables.labels import Label, Read
from radloop.tables.learning import LearningState
from radloop.tables.projects import Project
from radloop.workflows.curation.repair import is_whole, rebuild
from radloop.workflows.upkeep.backup import prefetch_map
from radloop.workflows.upkeep.embedding_checks import check_shard, forget_shard
from radloop.workflows.upkeep.inventory import Item, Kind, every_object

FOLDERS = ("images", "previews", "models", "embeddings", "scores")


@dataclass
class Findings:
    audit: AuditCheck
    objects: int = 0
    problems: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)


def verify(
    backend: Backend,
    advance: Callable[[int], None],
    *,
    quick: bool,
    seal: str | None = None,
    repair: bool = False,
) -> Findings:
    """With `quick`, objects are only looked for, and not read. Only `repair` changes anything."""
    check_key(backend)
    with holding_deletions(backend):
        with backend.database.snapshot() as db:
            require_current(db)
            found = Findings(check_chain(db, backend.keys, seal))
            found.problems += [found.audit.problem] if found.audit.problem else []
            found.problems += [*_database_problems(db), *_label_problems(db)]
            items = [item for item in every_object(db) if item.required]
            set_aside = db.scalars(select(Image).where(Image.damaged)).all()
        found.objects = len(items)
        stored = {key for folder in FOLDERS for key, _ in backend.objects.list(folder)}

        def inspect(item: Item) -> tuple[Item, str | None]:
            if item.key not in stored:
                return item, "missing"
            return item, None if quick or _is_whole(backend, item) else "damaged"

        for item, fault in prefetch_map(inspect, items):
            if fault:
                outcome = found.repaired if repair and _repair(backend, item) else found.problems
                outcome.append(f"{item.key}, of {item.owner}, is {fault}.")
            advance(1)
        for image in set_aside if repair else ():  # its file may have been put back
            with suppress(NotFound, Conflict):
                rebuild(backend, image)
    return found


def _database_problems(db: Session) -> Iterator[str]:
    if db.get_bind().dialect.name == "sqlite":
        yield from (f"SQLite: {line}" for line in db.scalars(text("PRAGMA quick_check")) if line != "ok")
        for table, *_ in db.execute(text("PRAGMA foreign_key_check")):
            yield f"A row of {table} refers to one that is gone."


def _label_problems(db: Session) -> Iterator[str]:
    for project in db.scalars(select(Project)).all():
        read = (
            select(Read.image_id)
            .join(Image)
            .where(Read.project_id == project.id, Image.status.not_in(DELETED))
        )
        for image_ids in db.scalars(read.distinct().execution_options(yield_per=500)).partitions():
            labels = dict(
                db.execute(select(Label.image_id, Label.answers).where(Label.image_id.in_(image_ids))).all()
            )
            for image_id, reads in reads_of(db, image_ids).items():
                if labels.get(image_id) != derive(reads, project.task_rules):
                    yield f"The label of image {image_id} is not what its reads come to."


def _is_whole(backend: Backend, item: Item) -> bool:
    objects = backend.objects
    try:
        match item.kind:
            case Kind.IMAGE:
                return _image_object_is_whole(backend, item)
            case Kind.SLICE:
                read_object(objects, item.key, lambda data: read_dicom(data).pixel_array)
            case Kind.GENERATOR:
                read_object(objects, item.key, load)
            case Kind.SAMPLE_SHEET:
                read_object(objects, item.key, decode_png)
            case Kind.MODEL:
                registry.load_file(objects, PurePosixPath(item.key).stem)
            case Kind.SHARD:
                check_shard(backend, *_shard_of(item))
            case Kind.SCORES:
                read_scores(objects, item.key)
    except Damaged:
        return False
    return True


def _image_object_is_whole(backend: Backend, item: Item) -> bool:
    """A radiograph's preview must be what its file gives. The objects of a volume have checksums of their own."""
    objects = backend.objects
    image = _image_of(backend, item)
    if item.key == storage.file_key(image.storage_id):
        return is_whole(backend, image)
    if item.key == storage.middle_key(image.storage_id):
        read_object(objects, item.key, read_nifti)
    elif item.key == storage.prepared_key(image.storage_id):
        read_object(objects, item.key, Prepared.from_bytes)
    elif item.key == storage.preview_key(image.storage_id):
        preview = read_object(objects, item.key, decode_png)
        with suppress(NotFound, Conflict):  # a fault of the file is told under its own key
            expected = decode_png(storage.load_picture(objects, image).preview_png())
            # Resizing rounds differently on some processors.
            return preview.shape == expected.shape and np.allclose(preview.astype(int), expected, atol=2)
    return True


def _repair(backend: Backend, item: Item) -> bool:
    """An image that cannot be rebuilt is set aside. The next cycle makes vectors and scores again."""
    match item.kind:
        case Kind.IMAGE:
            try:
                rebuild(backend, _image_of(backend, item))
            except NotFound:
                return False
        case Kind.SHARD:
            forget_shard(backend, *_shard_of(item))
        case Kind.SCORES:
            with backend.database.write() as db:
                owner = db.scalar(
                    select(LearningState.project_id).where(LearningState.scores_key == item.key)
                )
                if owner and (project := lock_project(db, owner)).learning.scores_key == item.key:
                    project.learning.scores_key = None
                    project.note_change()
        case _:
            return False
    return True


def _image_of(backend: Backend, item: Item) -> Image:
    with backend.database.read() as db:
        return db.get_one(Image, item.image_id)


def _shard_of(item: Item) -> tuple[str, UUID]:
    path = PurePosixPath(item.key)
    return path.parent.name, UUID(path.stem)
