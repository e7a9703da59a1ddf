"""Making a series into its volume, once no more slices come. It may be done twice at once, or cut off, without harm."""

from typing import Any
from uuid import UUID

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Damaged
from radloop.imaging.ct.memory import one_volume
from radloop.imaging.ct.stacking import stack
from radloop.imaging.dicom import read_dicom
from radloop.inputs.errors import Unreadable
from radloop.platform.database.engine import insert_new
from radloop.platform.objects.reading import read_object
from radloop.rules.images import storage
from radloop.rules.images.trash import forget_masks, forget_pixels
from radloop.rules.images.volume_storage import save_volume, volume_columns
from radloop.rules.labels.table_reads import add_table_reads, plain_reads
from radloop.rules.patients.identity import identify
from radloop.rules.projects.lock import lock_project
from radloop.rules.queue.second_reads import balance_tasks
from radloop.schemas.images import ImageStatus
from radloop.schemas.labels import Source
from radloop.tables.base import utcnow
from radloop.tables.images import Image, ImageName, Trash
from radloop.tables.labels import Label
from radloop.tables.projects import Project
from radloop.tables.volumes import Series, Slice


def assemble_due(backend: Backend) -> None:
    with backend.database.read() as db:
        due = db.scalars(
            select(Series.image_id).where(Series.due_at <= utcnow()).order_by(Series.due_at)
        ).all()
    failures = []
    for image_id in due:
        try:
            assemble(backend, image_id, only_if_due=True)
        except Exception as error:  # one series must not hold up those behind it
            failures.append(error)
    if failures:
        raise failures[0]


def assemble(backend: Backend, image_id: UUID, *, only_if_due: bool = False) -> tuple[Image, UUID | None]:
    """The image as it then stands, and the one that it turned out to be a copy of."""
    with one_volume():
        with backend.database.read() as db:
            image = db.get_one(Image, image_id)
            series = db.get(Series, image_id)
            files = db.scalars(select(Slice.storage_id).where(Slice.image_id == image_id)).all()
        if series is None or series.due_at is None or (only_if_due and series.due_at > utcnow()):
            return image, series.copy_of if series else None
        columns: dict[str, Any] = {}
        try:
            volume = stack(read_object(backend.objects, storage.file_key(each), read_dicom) for each in files)
            note = volume.note
            columns = volume_columns(volume) | {"storage_id": save_volume(backend.objects, volume)}
        except Unreadable as error:
            note = str(error)
        except Damaged as error:
            note = f"{error} Import the series again to repair it."
    with backend.database.write() as db:
        project = lock_project(db, image.project_id)
        image = db.get_one(Image, image_id)
        series = db.get_one(Series, image_id)
        twin = None
        count = db.scalar(select(func.count()).where(Slice.image_id == image_id))
        if count == len(files) and series.due_at is not None:
            series.due_at = None
            twin = series.copy_of = _twin(db, image, columns.get("pixel_digest"))
            if columns and not twin:
                _replace(db, image, columns)
                image.status = series.next_status
                image.status_reason = note if image.status is ImageStatus.READY else series.next_reason
                db.flush()
                balance_tasks(db, project, [image_id])
                project.note_change()
                return image, None
            image.status = ImageStatus.UNUSABLE
            image.status_reason = f"The same voxels are already in the project, as {twin}." if twin else note
        if columns:
            db.add(Trash(storage_id=columns["storage_id"]))
    return image, twin


def _replace(db: Session, image: Image, columns: dict[str, Any]) -> None:
    forget_pixels(db, [(image.id, image.storage_id)])
    forget_masks(db, [image.id])
    image.damaged = False
    for column, value in columns.items():
        setattr(image, column, value)
    if (label := db.get(Label, image.id)) and label.readers:  # they saw only a part of it
        image.reads_wanted = max(image.reads_wanted, label.readers + 1)


def _twin(db: Session, image: Image, digest: bytes | None) -> UUID | None:
    """Another image with these voxels. It takes over this one's names, table labels and patient."""
    same = select(Image).where(Image.project_id == image.project_id, Image.pixel_digest == digest)
    if digest is None or (twin := db.scalar(same.where(Image.id != image.id))) is None:
        return None
    if not (twin.synthetic or image.synthetic):
        identify(db, image.project_id, [], named=False, also=[twin.patient_id, image.patient_id])
    names = db.scalars(
        delete(ImageName).where(ImageName.image_id == image.id).returning(ImageName.digest)
    ).all()
    insert_new(
        db,
        ImageName,
        [{"project_id": image.project_id, "digest": name, "image_id": twin.id} for name in names],
    )
    for read in plain_reads(db, image.project_id, [image.id])[image.id]:
        if read.source is Source.TABLE:  # from a table that came while the series was still arriving
            add_table_reads(db, db.get_one(Project, image.project_id), {twin.id: [read]})
    return twin.id
