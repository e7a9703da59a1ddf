"""The one decoder. Uploads, predictions and stored files all come through here."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.dataset import Dataset

from radloop.imaging.deidentify import deidentify
from radloop.imaging.dicom import decode_pixels, read_dicom, set_pixels, write_dicom
from radloop.imaging.radiograph.display import dicom_picture, frame_attributes, numbers
from radloop.imaging.radiograph.picture import Picture, decode_png, encode_png
from radloop.imaging.radiograph.raster import read_raster
from radloop.imaging.retention import retain_fields
from radloop.inputs import formats
from radloop.inputs.errors import NotAnImage, Unreadable
from radloop.inputs.patient_ids import real_patient_id
from radloop.platform.keys import Keys
from radloop.schemas.imaging import HeaderField

DICOM = "application/dicom"
PNG = "image/png"
# By the name of their SOP class. They have pixels, but are slices or maps.
_OTHER_KINDS = ("CT Image", "MR Image", "PET Image", "Positron", "Segmentation", "RT Dose", "Parametric Map")


@dataclass(frozen=True)
class SourceIds:
    """Identifiers as they arrived. They may be hashed or encrypted, and never stored otherwise."""

    patient_id: str = ""
    issuer: str = ""
    accession_number: str = ""
    study_uid: str = ""
    series_uid: str = ""
    sop_uid: str = ""


@dataclass(frozen=True)
class Decoded:
    values: NDArray[Any]
    picture: Picture
    digest: bytes
    # De-identified. A raster image's header has only its UIDs and patient, and is not part of its file.
    header: Dataset
    media_type: str
    source: SourceIds = field(default_factory=SourceIds, repr=False)

    def file(self) -> bytes:
        """What is stored. It is written anew from the decoded pixels, so no hidden byte comes along."""
        return write_dicom(self.header) if self.media_type == DICOM else encode_png(self.values)

    @property
    def spacing(self) -> list[float] | None:
        """Millimetres between rows, then between columns."""
        measures = frame_attributes(self.header, "PixelMeasuresSequence")
        for spacing in (numbers(measures, "PixelSpacing"), numbers(self.header, "ImagerPixelSpacing")):
            if len(spacing) == 2 and min(spacing) > 0:
                return spacing
        return None


def hold_reason(header: Dataset) -> str | None:
    if header_text(header, "BurnedInAnnotation") == "YES":
        return "It declares burned-in annotation, which may identify the patient."
    if str(header.get("SOPClassUID")).startswith(uid.SecondaryCaptureImageStorage):
        return "It is a secondary capture, and those often show the patient's name."
    return None


def check_is_radiograph(header: Dataset) -> None:
    kind = uid.UID(str(header.get("SOPClassUID")))
    if kind.keyword and any(words in kind.name for words in _OTHER_KINDS):
        raise NotAnImage(f"It is not a radiograph, but {kind.name.removesuffix(' Storage')}.")


def header_text(header: Dataset, keyword: str) -> str | None:
    return _text(header, keyword).upper()[:64] or None


def decode(name: str, data: bytes, keys: Keys, retain: Collection[HeaderField] = ()) -> Decoded:
    """Raises `Unreadable`, or its kind `NotAnImage`, with the cause."""
    kind = formats.recognise(name, data)
    if kind in formats.VOLUMES:
        raise Unreadable("It is a NIfTI, MetaImage or NRRD volume, which only a CT project takes.")
    if kind is formats.Format.RASTER:
        values = read_raster(data)
        digest = pixel_digest(values, inverted=False)
        header = Dataset()
        header.PatientID = _pseudonym(keys, SourceIds(), digest)
        _fill_uids(header, keys, digest)
        return Decoded(values, Picture.from_samples(values), digest, header, PNG)
    with damage_as_unreadable():
        dataset = read_dicom(data)
        values, photometric = decode_pixels(dataset)
        digest = pixel_digest(values, inverted=photometric == "MONOCHROME1")
        header, source = clean_header(dataset, keys, digest, retain)
        set_pixels(header, values, photometric)
        return Decoded(values, dicom_picture(header, values), digest, header, DICOM, source)


@contextmanager
def damage_as_unreadable() -> Iterator[None]:
    try:
        yield
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # a parser fed damaged input raises all sorts
        raise Unreadable("The DICOM file is cut off or damaged.") from error


def open_stored(data: bytes, media_type: str) -> tuple[NDArray[Any], Dataset | None]:
    """The values and, for DICOM, the header of a file that `Decoded.file` wrote."""
    if media_type == PNG:
        return decode_png(data), None
    dataset = read_dicom(data)
    return decode_pixels(dataset)[0], dataset


def to_picture(values: NDArray[Any], dataset: Dataset | None) -> Picture:
    return Picture.from_samples(values) if dataset is None else dicom_picture(dataset, values)


def clean_header(
    dataset: Dataset, keys: Keys, digest: bytes, retain: Collection[HeaderField]
) -> tuple[Dataset, SourceIds]:
    """De-identified and without pixels; and what it said before. `digest` stands in for UIDs that it lacks."""
    source = SourceIds(
        patient_id=real_patient_id(_text(dataset, "PatientID")),
        issuer=_text(dataset, "IssuerOfPatientID"),
        accession_number=_text(dataset, "AccessionNumber"),
        study_uid=_text(dataset, "StudyInstanceUID"),
        series_uid=_text(dataset, "SeriesInstanceUID"),
        sop_uid=_text(dataset, "SOPInstanceUID"),
    )
    header = deidentify(dataset, new_uid=keys.uid, patient=_pseudonym(keys, source, digest))
    retain_fields(dataset, header, retain)
    header.SOPClassUID = header.get("SOPClassUID") or uid.SecondaryCaptureImageStorage
    if dataset.file_meta.TransferSyntaxUID in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit):
        header.LossyImageCompression = "01"  # the stored syntax will no longer say so
    _fill_uids(header, keys, digest)
    return header, source


def _pseudonym(keys: Keys, source: SourceIds, digest: bytes) -> str:
    if source.patient_id:
        return keys.patient(source.patient_id, source.issuer).hex()
    return keys.digest("study", source.study_uid or digest.hex()).hex()


def _fill_uids(header: Dataset, keys: Keys, digest: bytes) -> None:
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        if not isinstance(header.get(keyword), str):
            setattr(header, keyword, keys.uid(f"{keyword} {digest.hex()}"))


def pixel_digest(values: NDArray[Any], *, inverted: bool) -> bytes:
    """The same for the same pixels, whatever file, syntax or container size they came in."""
    digest = hashlib.sha256(repr((values.shape, inverted)).encode())
    digest.update(
        np.ascontiguousarray(values.astype("<u2", copy=False) if values.itemsize <= 2 else values).data
    )
    return digest.digest()


def _text(dataset: Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").replace("\0", "").strip()
