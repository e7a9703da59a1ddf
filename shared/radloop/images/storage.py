"""The objects of an image: its de-identified file and its preview."""

from uuid import UUID, uuid4

from radloop.errors import NotFound
from radloop.images.orm import Image
from radloop.images.schemas import ImageStatus
from radloop.imaging.decode import DICOM, open_stored, to_picture
from radloop.imaging.picture import Picture
from radloop.objects.store import ObjectStore


def file_key(storage_id: UUID) -> str:
    return f"images/{storage_id.hex[:2]}/{storage_id.hex}"


def preview_key(storage_id: UUID) -> str:
    return f"previews/{storage_id.hex[:2]}/{storage_id.hex}.png"


def file_name(image: Image) -> str:
    return f"{image.id}.{'dcm' if image.media_type == DICOM else 'png'}"


def save(objects: ObjectStore, file: bytes, picture: Picture) -> UUID:
    """Returns the storage id. Rows are written after this, so that none ever lacks its objects."""
    storage_id = uuid4()
    objects.put(file_key(storage_id), file)
    objects.put(preview_key(storage_id), picture.preview_png())
    return storage_id


def remove(objects: ObjectStore, storage_id: UUID) -> None:
    objects.delete(file_key(storage_id))
    objects.delete(preview_key(storage_id))


def load_file(objects: ObjectStore, image: Image) -> bytes:
    if image.status is ImageStatus.DISCARDED:
        raise NotFound("This image was discarded.")
    return objects.get(file_key(image.storage_id))


def load_picture(objects: ObjectStore, image: Image) -> Picture:
    return to_picture(*open_stored(load_file(objects, image), image.media_type))
