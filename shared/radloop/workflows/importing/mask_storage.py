"""Loading and replacing an image's lung mask. A volume is prepared again whenever its mask changes."""

from collections.abc import Callable

from sqlalchemy import delete
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import NotFound
from radloop.imaging.ct.lungs import find_chest, stretched
from radloop.imaging.ct.masks import mask_file
from radloop.imaging.ct.memory import one_volume
from radloop.imaging.ct.nifti import NIFTI, read_nifti
from radloop.inputs.errors import Unreadable
from radloop.rules.images import storage
from radloop.rules.images.trash import forget_pixels
from radloop.rules.images.volume_storage import save_volume
from radloop.rules.projects.lock import lock_project
from radloop.schemas.images import DELETED
from radloop.tables.images import Image, Trash
from radloop.tables.masks import Mask
from radloop.workflows.curation.repair import repairing


def load_mask(backend: Backend, image: Image) -> bytes:
    """A volume that was given none has the one that thresholding finds."""
    with backend.database.read() as db:
        mask = db.get(Mask, image.id)
    if mask:
        return mask.file
    if image.media_type != NIFTI:
        raise NotFound("This image has no lung mask.")
    with one_volume():
        volume = repairing(backend, image, storage.load_volume)
        if (chest := find_chest(volume)) is None:
            raise NotFound("No lungs were found in this volume, so all of it is used.")
        return mask_file(volume, stretched(chest.whole, volume.values.shape))


def replace_mask(
    backend: Backend, image: Image, file: bytes | None, before: Callable[[Session], None] = lambda db: None
) -> None:
    """None removes it. `before` runs first, in the same transaction."""
    storage_id = image.storage_id
    if image.media_type == NIFTI:
        with one_volume():
            volume = repairing(backend, image, storage.load_volume)
            storage_id = save_volume(backend.objects, volume, read_nifti(file).values > 0 if file else None)
    with backend.database.write() as db:
        project = lock_project(db, image.project_id)
        current = db.get_one(Image, image.id)
        is_stale = current.status in DELETED or (
            image.media_type == NIFTI and current.storage_id != image.storage_id
        )
        if not is_stale:
            before(db)
            db.execute(delete(Mask).where(Mask.image_id == image.id))
            db.add_all([Mask(image_id=image.id, file=file)] if file else [])
        if storage_id != image.storage_id:
            if is_stale:
                db.add(Trash(storage_id=storage_id))
            else:
                forget_pixels(db, [(image.id, image.storage_id)])
                current.storage_id = storage_id
                project.note_change()
    if is_stale:
        raise Unreadable("Its image changed meanwhile. Send the mask again.")
