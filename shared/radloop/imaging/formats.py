"""Telling files apart by their content, since names and extensions cannot be trusted."""

from collections.abc import Iterable
from enum import Enum, auto
from pathlib import PurePath, PurePosixPath

HEAD_BYTES = 132
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".dcm", ".dicom", ".ima")
NOT_AN_IMAGE = "It is not a DICOM, PNG, JPEG, TIFF or BMP image."
ON_A_DICOM_DISC = "It lies beside a DICOMDIR, so it is a viewer's artwork or a preview, not a study."


class Format(Enum):
    DICOM = auto()
    RASTER = auto()
    ZIP = auto()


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
    # Without a preamble a data set starts with a low-numbered element of group 2 or 8.
    if head.startswith(b"DICM") or (head[:2] in (b"\x02\0", b"\x08\0") and head[3:4] == b"\0"):
        return Format.DICOM
    return Format.DICOM if head.startswith(b"\0\x08\0") else None


def named_like_an_image(name: str) -> bool:
    path = PurePosixPath(name.replace("\\", "/"))
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith("._")


def dicom_discs(paths: Iterable[PurePath]) -> set[PurePath]:
    """The folders that are patient CDs. Their JPEG previews often carry the patient's name."""
    return {path.parent for path in paths if path.name.upper() == "DICOMDIR"}
