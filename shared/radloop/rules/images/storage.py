"""The objects of an image: its de-identified file and its preview. A volume has two more."""

import gzip
from collections.abc import Iterator
from functools import partial
from io import SEEK_END, BytesIO
from uuid import UUID, uuid4

from pydicom.dataset import Dataset

from radloop.errors import Conflict, Damaged, NotFound
from radloop.imaging.ct.nifti import NIFTI, read_nifti
from radloop.imaging.ct.preparation import Prepared
from radloop.imaging.ct.volume import Volume
from radloop.imaging.dicom import read_dicom, write_dicom
from radloop.imaging.radiograph.capture import add_capture_pixels, capture_header
from radloop.imaging.radiograph.decode import DICOM, open_stored, pixel_digest, to_picture
from radloop.imaging.radiograph.picture import Picture, decode_png
from radloop.platform.objects.reading import read_object
from radloop.platform.objects.store import ObjectStore
from radloop.schemas.images import DELETED, ImageStatus
from radloop.schemas.imaging import Drawings
from radloop.tables.images import Image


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
    if image.status in DELETED:
        raise NotFound("This image was discarded.")
    if image.status in (ImageStatus.ARRIVING, ImageStatus.UNUSABLE):
        raise Conflict(f"There is no volume to show. {image.status_reason}")
    return image.storage_id


def load_file(objects: ObjectStore, image: Image) -> bytes:
    return read_object(objects, file_key(stored(image)), bytes)


def load_whole_file(objects: ObjectStore, image: Image) -> bytes:
    """Checked first, which takes as long as decoding it."""

    def whole(data: bytes) -> bytes:
        if image.media_type == NIFTI:
            gzip.GzipFile(fileobj=BytesIO(data)).seek(
                0, SEEK_END
            )  # checks its sum, without holding the voxels
        else:
            _checked(image, data)
        return data

    return read_object(objects, file_key(stored(image)), whole)


def stream_file(objects: ObjectStore, image: Image) -> Iterator[bytes]:
    key = file_key(stored(image))
    try:
        return objects.stream(key)
    except NotFound as error:
        raise Damaged(str(error)) from None


def load_original(objects: ObjectStore, image: Image) -> Picture | Volume:
    """From the stored file, which is checked against the pixels as they arrived."""
    return read_object(objects, file_key(stored(image)), partial(_checked, image))


def load_volume(objects: ObjectStore, image: Image) -> Volume:
    return read_object(objects, file_key(stored(image)), read_nifti)


def load_picture(objects: ObjectStore, image: Image) -> Picture:
    """Of a volume, the middle slice."""
    if image.media_type == NIFTI:
        return read_object(objects, middle_key(stored(image)), read_nifti).picture()
    return read_object(
        objects, file_key(stored(image)), lambda data: to_picture(*open_stored(data, image.media_type))
    )


def load_preview(objects: ObjectStore, image: Image, remove: Drawings) -> bytes:
    """The stored file and the stored preview keep their drawings."""
    if image.drawn_on and remove != Drawings.OFF:
        return load_picture(objects, image).preview_png(remove)

    def whole(png: bytes) -> bytes:
        decode_png(png)  # which checks its CRCs
        return png

    return read_object(objects, preview_key(stored(image)), whole)


def load_model_input(objects: ObjectStore, image: Image, remove: Drawings) -> bytes:
    """A radiograph's preview, or a prepared volume."""
    if image.media_type != NIFTI:
        return load_preview(objects, image, remove)

    def current(data: bytes) -> bytes:
        if Prepared.from_bytes(data).outdated:
            raise ValueError("It has to be prepared again.")
        return data

    return read_object(objects, prepared_key(stored(image)), current)


def _checked(image: Image, data: bytes) -> Picture | Volume:
    if image.media_type == NIFTI:
        return read_nifti(data)  # gzip has its own checksum
    values, header = open_stored(data, image.media_type)
    inverted = header is not None and header.PhotometricInterpretation == "MONOCHROME1"
    if not image.blacked_out and pixel_digest(values, inverted=inverted) != image.pixel_digest:
        raise ValueError("The pixels have changed.")
    return to_picture(values, header)


def reference_header(image: Image) -> Dataset:
    """What another DICOM object needs in order to refer to the image, without loading it."""
    header = capture_header(
        patient=image.patient_pseudonym,
        study_uid=image.study_uid,
        series_uid=image.series_uid,
        sop_uid=image.sop_uid,
    )
    header.SOPClassUID = image.sop_class_uid
    header.Rows = image.height
    header.Columns = image.width
    return header


def load_dataset(objects: ObjectStore, image: Image) -> Dataset:
    """The image as DICOM, whatever it arrived as."""
    if image.media_type == DICOM:
        return read_object(objects, file_key(stored(image)), read_dicom)
    dataset = reference_header(image)
    add_capture_pixels(dataset, read_object(objects, file_key(stored(image)), decode_png))
    return dataset


def load_dicom_file(objects: ObjectStore, image: Image) -> bytes:
    return (
        load_file(objects, image) if image.media_type == DICOM else write_dicom(load_dataset(objects, image))
    )
