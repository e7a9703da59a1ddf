"""Lung masks of volumes: NIfTI files on their volume's grid."""

from dataclasses import replace

import numpy as np

from radloop.backend import Backend
from radloop.errors import NotFound
from radloop.imaging.ct.lungs import Inside, find_chest, stretched
from radloop.imaging.ct.memory import one_volume
from radloop.imaging.ct.nifti import read_nifti, write_nifti
from radloop.imaging.ct.volume import Volume, has_few_values
from radloop.inputs import formats
from radloop.inputs.errors import Unreadable
from radloop.rules.images import storage
from radloop.rules.images.trash import forget_pixels
from radloop.rules.images.volume_storage import save_volume
from radloop.rules.projects.lock import lock_project
from radloop.schemas.images import DELETED, ImageStatus
from radloop.tables.images import Image, Trash
from radloop.tables.masks import Mask
from radloop.workflows.curation.repair import repairing


def read_volume_mask(name: str, data: bytes, volume: Volume) -> Inside:
    if formats.recognise(name, data) is not formats.Format.NIFTI:
        raise Unreadable("The lung mask of a volume is a NIfTI file.")
    mask = read_nifti(data)
    if mask.values.shape != volume.values.shape:
        ours, theirs = (" x ".join(map(str, each.values.shape[::-1])) for each in (mask, volume))
        raise Unreadable(f"The mask is {ours}, and its volume is {theirs}.")
    if mask.oriented != volume.oriented:
        raise Unreadable(
            "Only one of the mask and its volume states its orientation, so they cannot be aligned."
        )
    if not has_few_values(mask):
        raise Unreadable("It has many shades of grey, so it looks like an image and not a mask.")
    if not (inside := mask.values > 0).any():
        raise Unreadable("The mask is empty.")
    return inside


def set_volume_mask(backend: Backend, image: Image, name: str, data: bytes) -> bool:
    """Prepare the volume again. Returns whether the mask is new."""
    if image.status in (ImageStatus.ARRIVING, ImageStatus.UNUSABLE):
        raise Unreadable(f"Its volume is {image.status}. {image.status_reason}")
    with one_volume():
        volume = repairing(backend, image, storage.load_volume)
        file = _mask_file(volume, inside := read_volume_mask(name, data, volume))
        with backend.database.read() as db:
            if (old := db.get(Mask, image.id)) and old.file == file:
                return False
        storage_id = save_volume(backend.objects, volume, inside)
    with backend.database.write() as db:
        project = lock_project(db, image.project_id)
        current = db.get_one(Image, image.id)
        if current.storage_id == image.storage_id and current.status not in DELETED:
            forget_pixels(db, [(image.id, image.storage_id)])
            current.storage_id = storage_id
            db.merge(Mask(image_id=image.id, file=file))
            project.note_change()
            return True
        db.add(Trash(storage_id=storage_id))
    raise Unreadable("Its volume changed meanwhile. Send the mask again.")


def found_mask(backend: Backend, image: Image) -> bytes:
    """The one that is used when none is supplied."""
    with one_volume():
        volume = repairing(backend, image, storage.load_volume)
        if (chest := find_chest(volume)) is None:
            raise NotFound("No lungs were found in this volume, so all of it is used.")
        return _mask_file(volume, stretched(chest.whole, volume.values.shape))


def _mask_file(volume: Volume, inside: Inside) -> bytes:
    return write_nifti(replace(volume, values=inside.view(np.int8), hounsfield=False))
