"""Telling files apart by their content, since names and extensions cannot be trusted."""

import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from pathlib import PurePath
from typing import NamedTuple

from radloop.inputs.errors import NotAnImage, Unreadable
from radloop.inputs.limits import MAX_FILE_BYTES

HEAD_BYTES = 1024
IMAGE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".tif",
    ".tiff",
    ".bmp",
    ".dcm",
    ".dicom",
    ".ima",
    ".nii",
    ".nii.gz",
    ".mha",
    ".mhd",
    ".nrrd",
    ".nhdr",
)
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".csv.gz", ".tsv.gz", ".json", ".jsonl", ".xml", ".txt")
MOST_TABLES = 20  # that are looked at, of those that come with images
ON_A_DICOM_DISC = "It lies beside a DICOMDIR, so it is a viewer's artwork or a preview, not a study."


class NumberedFile(NamedTuple):
    number: int  # its place in the request
    name: str
    data: bytes


class Format(Enum):
    DICOM = auto()
    RASTER = auto()
    NIFTI = auto()
    METAIMAGE = auto()
    NRRD = auto()
    ZIP = auto()


VOLUMES = (Format.NIFTI, Format.METAIMAGE, Format.NRRD)
NOT_FROM_DISCS = (Format.RASTER, Format.ZIP)


def sniff(head: bytes) -> Format | None:
    """The format of a file that begins with these `HEAD_BYTES` bytes."""
    if head[128:132] == b"DICM":  # first, because the preamble may pose as a TIFF
        return Format.DICOM
    if head.startswith((b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return Format.RASTER
    if head.startswith(b"BM") and head[6:10] == bytes(4):
        return Format.RASTER
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return Format.ZIP
    if _is_nifti(head):
        return Format.NIFTI
    if head.startswith(b"NRRD000"):
        return Format.NRRD
    if re.match(rb"(\w+ *=.*\n)*NDims *=", head):
        return Format.METAIMAGE
    # Without a preamble a data set starts with a low-numbered element of group 2 or 8.
    if head.startswith(b"DICM") or (head[:2] in (b"\x02\0", b"\x08\0") and head[3:4] == b"\0"):
        return Format.DICOM
    return Format.DICOM if head.startswith(b"\0\x08\0") else None


def recognise(name: str, data: bytes) -> Format:
    """Raises `Unreadable`, or its kind `NotAnImage`, unless it is an image within the size limit."""
    kind = sniff(data[:HEAD_BYTES])
    if kind is None or kind is Format.ZIP:
        cause = "The file is empty." if not data else why_no_image(name)
        raise (Unreadable if named_like_an_image(name) else NotAnImage)(cause)
    if len(data) > MAX_FILE_BYTES:
        raise Unreadable(f"The file is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    return kind


def why_no_image(name: str) -> str:
    if named_like_a_table(name):
        return "It is not an image. If it holds labels or boxes, import it as a table."
    if name.lower().endswith((".tar", ".tar.gz", ".tgz", ".7z", ".rar")):
        return "It is an archive other than a zip. Unpack it first."
    if name.lower().endswith((".raw", ".zraw")):
        return "It holds bare voxels, which are read with their .mhd or .nhdr header."
    return "It is not a DICOM, PNG, JPEG, TIFF, BMP, NIfTI, MetaImage or NRRD image."


def _is_nifti(head: bytes) -> bool:
    if head.startswith(b"\x1f\x8b"):
        with suppress(zlib.error):
            head = zlib.decompressobj(wbits=31).decompress(head, 348)
    return head[344:348] in (b"n+1\0", b"ni1\0") or head[4:8] in (b"n+2\0", b"ni2\0")


def named_like_an_image(name: str) -> bool:
    return _has_suffix(name, IMAGE_SUFFIXES)


def named_like_a_table(name: str) -> bool:
    return _has_suffix(name, TABLE_SUFFIXES)


def _has_suffix(name: str, suffixes: tuple[str, ...]) -> bool:
    """macOS and Office leave companions with the same ending."""
    last = name.replace("\\", "/").rpartition("/")[2]
    return last.lower().endswith(suffixes) and not last.startswith(("._", "~$"))


def dicom_discs(paths: Iterable[PurePath]) -> set[PurePath]:
    """The folders that are patient CDs. Their JPEG previews often carry the patient's name."""
    return {path.parent for path in paths if path.name.upper() == "DICOMDIR"}
