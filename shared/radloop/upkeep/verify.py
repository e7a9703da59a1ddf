"""Whether what is stored is whole. It only reads, and the server may be running."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from uuid import UUID

from safetensors.numpy import load
from sqlalchemy import select, text
from sqlalchemy.orm import Session

from radloop.audit.orm import AuditEvent
from radloop.audit.schemas import AuditCheck
from radloop.audit.seals import check_chain
from radloop.backend import Backend
from radloop.database.migrate import require_current
from radloop.errors import NotFound, StoreAway
from radloop.images import storage
from radloop.images.orm import Image
from radloop.images.schemas import ImageStatus
from radloop.imaging.decode import open_stored, pixel_digest
from radloop.imaging.dicom import read_dicom
from radloop.imaging.picture import decode_png
from radloop.instance.setup import check_key
from radloop.labels.derive import derive, reads_of
from radloop.labels.orm import Label, Read
from radloop.models import registry
from radloop.objects.holds import holding_deletions
from radloop.objects.store import ObjectStore
from radloop.projects.orm import Project
from radloop.upkeep.backup import a_few_ahead
from radloop.upkeep.inventory import Item, every_object
from radloop.volumes.nifti import NIFTI, read_nifti
from radloop.volumes.preparation import Prepared

FOLDERS = ("images", "previews", "models", "embeddings", "scores")


@dataclass
class Findings:
    audit: AuditCheck
    objects: int = 0
    problems: list[str] = field(default_factory=list)


def verify(
    backend: Backend, advance: Callable[[int], None], *, quick: bool, seal: str | None = None
) -> Findings:
    """With `quick`, objects are only looked for, and not read."""
    check_key(backend)
    with holding_deletions(backend):
        with backend.database.snapshot() as db:
            require_current(db)
            found = Findings(check_chain(db, backend.keys, seal))
            found.problems += [found.audit.problem] if found.audit.problem else []
            found.problems += [*_database_problems(db), *_label_problems(db)]
            items = [item for item in every_object(db) if item.required]
            files = {} if quick else _image_files(db)
        stored = {key for folder in FOLDERS for key, _ in backend.objects.list(folder)}
        found.objects = len(items)
        found.problems += [
            f"{item.key}, of {item.owner}, is missing." for item in items if item.key not in stored
        ]
        present = (item for item in items if item.key in stored and not quick)
        for problem in a_few_ahead(lambda item: _damage(backend.objects, item, files.get(item.key)), present):
            found.problems += [problem] if problem else []
            advance(1)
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
            .where(Read.project_id == project.id, Image.status != ImageStatus.DISCARDED)
        )
        for image_ids in db.scalars(read.distinct().execution_options(yield_per=500)).partitions():
            labels = dict(
                db.execute(select(Label.image_id, Label.answers).where(Label.image_id.in_(image_ids))).all()
            )
            for image_id, reads in reads_of(db, image_ids).items():
                if labels.get(image_id) != derive(reads, multiclass=project.multiclass):
                    yield f"The label of image {image_id} is not what its reads come to."


def _image_files(db: Session) -> dict[str, tuple[str, bytes | None]]:
    """Each one's media type, and the digest that its pixels had on arrival unless they have been edited."""
    edited = set(
        map(UUID, db.scalars(select(AuditEvent.subject).where(AuditEvent.action == "image.black_out")))
    )
    return {
        storage.file_key(storage_id): (media_type, None if image_id in edited else digest)
        for image_id, storage_id, media_type, digest in db.execute(
            select(Image.id, Image.storage_id, Image.media_type, Image.pixel_digest)
        )
    }


def _damage(objects: ObjectStore, item: Item, image: tuple[str, bytes | None] | None) -> str | None:
    try:
        if item.key.startswith("models/"):
            registry.load_file(objects, item.key.removeprefix("models/").removesuffix(".safetensors"))
        elif image is None:
            _parser(item)(objects.get(item.key))
        elif image[0] == NIFTI:
            read_nifti(objects.get(item.key))  # gzip has its own checksum
        else:
            values, header = open_stored(objects.get(item.key), image[0])
            inverted = header is not None and header.PhotometricInterpretation == "MONOCHROME1"
            if image[1] not in (None, pixel_digest(values, inverted=inverted)):
                return f"The pixels in {item.key}, of {item.owner}, have changed."
    except (StoreAway, NotFound):
        raise
    except Exception:  # a parser fed damaged input raises all sorts
        return f"{item.key}, of {item.owner}, is damaged."
    return None


def _parser(item: Item) -> Callable[[bytes], object]:
    by_ending: dict[str, Callable[[bytes], object]] = {
        ".png": decode_png,
        ".gz": read_nifti,
        ".prepared": Prepared.from_bytes,
    }
    otherwise = (lambda data: read_dicom(data).pixel_array) if item.owner.startswith("a slice") else load
    return next((parse for ending, parse in by_ending.items() if item.key.endswith(ending)), otherwise)
