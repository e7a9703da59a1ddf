"""The objects of a volume: its file, a preview, its middle slice for a quick first view, and its prepared form."""

from typing import Any
from uuid import UUID, uuid4

from radloop.imaging.ct.lungs import Inside
from radloop.imaging.ct.nifti import write_nifti
from radloop.imaging.ct.preparation import prepare
from radloop.imaging.ct.volume import Volume
from radloop.platform.objects.store import ObjectStore
from radloop.rules.images import storage


def save_volume(objects: ObjectStore, volume: Volume, mask: Inside | None = None) -> UUID:
    storage_id = uuid4()
    objects.put(storage.file_key(storage_id), write_nifti(volume))
    save_derived(objects, storage_id, volume, mask)
    return storage_id


def save_derived(objects: ObjectStore, storage_id: UUID, volume: Volume, mask: Inside | None) -> None:
    objects.put(storage.preview_key(storage_id), volume.picture().preview_png())
    objects.put(storage.middle_key(storage_id), write_nifti(volume.middle()))
    objects.put(storage.prepared_key(storage_id), prepare(volume, mask).to_bytes())


def volume_columns(volume: Volume) -> dict[str, Any]:
    """What its image's row says of it."""
    frames, height, width = volume.values.shape
    gap, *spacing = volume.spacing.round(6).tolist()
    sizes = {"frames": frames, "height": height, "width": width}
    return sizes | {"spacing": spacing, "slice_spacing": gap, "pixel_digest": volume.digest}
