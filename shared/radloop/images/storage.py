"""The objects of an image: its de-identified file and its preview."""

from uuid import UUID, uuid4

from pydicom.dataset import Dataset

from radloop.errors import NotFound
from radloop.images.orm import Image
from radloop.images.schemas import ImageStatus
from radloop.imaging.capture import add_capture_pixels, capture_header
from radloop.imaging.decode import DICOM, open_stored, to_picture
from radloop.imaging.dicom import read_dicom, write_dicom
from radloop.imaging.picture import Picture, decode_png
from radloop.imaging.schemas import Drawings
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


def load_preview(objects: ObjectStore, image: Image, remove: Drawings) -> bytes:
    """What models are given. The stored file and the stored preview keep their drawings."""
    if image.drawn_on and remove != Drawings.OFF:
        return load_picture(objects, image).preview_png(remove)
    return objects.get(preview_key(image.storage_id))


def reference_header(image: Image) -> Dataset:
    """What another DICOM object needs in order to refer to the image, without loading it."""
    header = capture_header(
        patient=image.patient_pseudonym,
        study_uid=image.study_uid,
        series_uid=image.series_uid,
        sop_uid=image.sop_uid,
    )
    header.SOPClassUID, header.Rows, header.Columns = image.sop_class_uid, image.height, image.width
    return header


def load_dataset(objects: ObjectStore, image: Image) -> Dataset:
    """The image as DICOM, whatever it arrived as."""
    data = load_file(objects, image)
    if image.media_type == DICOM:
        return read_dicom(data)
    dataset = reference_header(image)
    add_capture_pixels(dataset, decode_png(data))
    return dataset


def load_dicom_file(objects: ObjectStore, image: Image) -> bytes:
    return (
        load_file(objects, image) if image.media_type == DICOM else write_dicom(load_dataset(objects, image))
    )
