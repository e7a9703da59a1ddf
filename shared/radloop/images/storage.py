"""The objects of an image: its de-identified file and its preview. A volume has two more."""

from uuid import UUID, uuid4

from pydicom.dataset import Dataset

from radloop.errors import Conflict, NotFound
from radloop.images.orm import Image
from radloop.images.schemas import ImageStatus
from radloop.imaging.capture import add_capture_pixels, capture_header
from radloop.imaging.decode import DICOM, open_stored, to_picture
from radloop.imaging.dicom import read_dicom, write_dicom
from radloop.imaging.picture import Picture, decode_png
from radloop.imaging.schemas import Drawings
from radloop.objects.store import ObjectStore
from radloop.volumes.nifti import NIFTI, read_nifti


def file_key(storage_id: UUID) -> str:
    return f"images/{storage_id.hex[:2]}/{storage_id.hex}"


def preview_key(storage_id: UUID) -> str:
    return f"previews/{storage_id.hex[:2]}/{storage_id.hex}.png"


def middle_key(storage_id: UUID) -> str:
    return f"previews/{storage_id.hex[:2]}/{storage_id.hex}.nii.gz"


def prepared_key(storage_id: UUID) -> str:
    return f"previews/{storage_id.hex[:2]}/{storage_id.hex}.prepared"


def file_name(image: Image) -> str:
    return f"{image.id}.{ {DICOM: 'dcm', NIFTI: 'nii.gz'}.get(image.media_type, 'png') }"


def save(objects: ObjectStore, file: bytes, picture: Picture) -> UUID:
    """Returns the storage id. Rows are written after this, so that none ever lacks its objects."""
    storage_id = uuid4()
    objects.put(file_key(storage_id), file)
    objects.put(preview_key(storage_id), picture.preview_png())
    return storage_id


def keys_of(storage_id: UUID, *, volume: bool = True) -> list[str]:
    return [key(storage_id) for key in (file_key, preview_key, *(middle_key, prepared_key) * volume)]


def remove(objects: ObjectStore, storage_id: UUID) -> None:
    """For objects that never had a row. Others go through the trash."""
    for key in keys_of(storage_id):
        objects.delete(key)


def stored(image: Image) -> UUID:
    """Its storage id, if it has pixels to give."""
    if image.status is ImageStatus.DISCARDED:
        raise NotFound("This image was discarded.")
    if image.status in (ImageStatus.ARRIVING, ImageStatus.UNUSABLE):
        raise Conflict(f"There is no volume to show. {image.status_reason}")
    return image.storage_id


def load_file(objects: ObjectStore, image: Image) -> bytes:
    return objects.get(file_key(stored(image)))


def load_picture(objects: ObjectStore, image: Image) -> Picture:
    """Of a volume, the middle slice."""
    if image.media_type == NIFTI:
        return read_nifti(objects.get(middle_key(stored(image)))).picture()
    return to_picture(*open_stored(load_file(objects, image), image.media_type))


def load_preview(objects: ObjectStore, image: Image, remove: Drawings) -> bytes:
    """The stored file and the stored preview keep their drawings."""
    if image.drawn_on and remove != Drawings.OFF:
        return load_picture(objects, image).preview_png(remove)
    return objects.get(preview_key(image.storage_id))


def load_model_input(objects: ObjectStore, image: Image, remove: Drawings) -> bytes:
    """A radiograph's preview, or a prepared volume."""
    if image.media_type == NIFTI:
        return objects.get(prepared_key(image.storage_id))
    return load_preview(objects, image, remove)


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
