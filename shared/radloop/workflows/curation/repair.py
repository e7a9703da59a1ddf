"""Rebuilding an image's derived objects from its file, and setting aside an image whose file is lost."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Conflict, Damaged, NotFound
from radloop.imaging.ct.memory import one_volume
from radloop.imaging.ct.nifti import NIFTI, read_nifti, write_nifti
from radloop.imaging.ct.stacking import stack
from radloop.imaging.ct.volume import Volume
from radloop.imaging.dicom import read_dicom
from radloop.imaging.radiograph.picture import Picture
from radloop.inputs.errors import Unreadable
from radloop.platform.objects.reading import read_object
from radloop.platform.objects.store import ObjectStore
from radloop.rules.audit import record
from radloop.rules.images import storage
from radloop.rules.images.volume_storage import save_derived
from radloop.rules.projects.lock import lock_project
from radloop.rules.queue.batches import drop_unservable_tasks
from radloop.rules.queue.second_reads import balance_tasks
from radloop.tables.images import Image, Trash
from radloop.tables.masks import Mask
from radloop.tables.projects import Project
from radloop.tables.volumes import Slice

T = TypeVar("T")


def repairing(backend: Backend, image: Image, load: Callable[[ObjectStore, Image], T]) -> T:
    """What `load` gives, after a repair if it needs one. Raises `Damaged` only once the image is set aside."""
    try:
        return load(backend.objects, image)
    except Damaged:
        rebuild(backend, image)
    return load(backend.objects, image)


def rebuild(backend: Backend, image: Image) -> None:
    """The same pixels go under the same keys, so vectors and backups stay valid."""
    backend.objects.check()  # a store that is away has lost nothing
    with one_volume() if image.media_type == NIFTI else nullcontext():
        try:
            original = _original(backend, image)
        except Damaged as error:
            _set_damaged(backend, image, True)
            raise Damaged(f"{error} Import the image again to repair it.") from error
        if isinstance(original, Volume):
            with backend.database.read() as db:
                mask = db.get(Mask, image.id)
            save_derived(
                backend.objects,
                image.storage_id,
                original,
                read_nifti(mask.file).values > 0 if mask else None,
            )
        else:
            backend.objects.put(storage.preview_key(image.storage_id), original.preview_png())
    _set_damaged(backend, image, False)


def is_whole(backend: Backend, image: Image) -> bool:
    """Whether its file is. One with no pixels has none to lose."""
    try:
        storage.load_whole_file(backend.objects, image)
    except Damaged:
        return False
    except (NotFound, Conflict):
        pass
    return True


def _original(backend: Backend, image: Image) -> Picture | Volume:
    """A volume that came as DICOM can be stacked again from its slices."""
    try:
        return storage.load_original(backend.objects, image)
    except Damaged:
        with backend.database.read() as db:
            slices = db.scalars(select(Slice.storage_id).where(Slice.image_id == image.id)).all()
        if not slices:
            raise
    with suppress(Unreadable):
        volume = stack(read_object(backend.objects, storage.file_key(each), read_dicom) for each in slices)
        if volume.digest == image.pixel_digest:
            backend.objects.put(storage.file_key(image.storage_id), write_nifti(volume))
            return volume
    raise Damaged(f"The stored slices of image {image.id} are damaged.")


def _set_damaged(backend: Backend, image: Image, damaged: bool) -> None:
    with backend.database.write() as db:
        project = lock_project(db, image.project_id)
        current = db.get_one(Image, image.id)
        if (
            current.storage_id != image.storage_id
        ):  # edited or discarded meanwhile, and old pixels must not return
            db.merge(Trash(storage_id=image.storage_id))
        elif current.damaged != damaged:
            mark_damaged(db, project, current, damaged)


def mark_damaged(db: Session, project: Project, image: Image, damaged: bool) -> None:
    """`project` is locked."""
    image.damaged = damaged
    db.flush()
    drop_unservable_tasks(db, project)
    balance_tasks(db, project, [image.id])
    project.note_change()
    record(
        db, None, "image.damaged" if damaged else "image.repaired", project_id=project.id, subject=image.id
    )
