"""Reading DICOM as it comes from modalities, and writing it in the one form that radloop stores."""

import logging
import warnings
import zlib
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import get_decoder

from radloop.imaging import codecs
from radloop.imaging.depth import to_16_bits
from radloop.inputs.errors import NotAnImage, Unreadable
from radloop.inputs.limits import MAX_FILE_BYTES, check_size

# pydicom quotes the values that it complains about, and those can be identifiers.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
pydicom.config.settings.writing_validation_mode = pydicom.config.IGNORE
logging.getLogger("pydicom").disabled = True
warnings.filterwarnings("ignore", module="pydicom")

TRANSFER_SYNTAXES = (*uid.UncompressedTransferSyntaxes, *codecs.COMPRESSED)
IMPLEMENTATION_UID = uid.UID("2.25.146378204919736254870113592847361029584")
_PHOTOMETRIC = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB")


def read_dicom(data: bytes) -> Dataset:
    """Parse a file, with or without its preamble and file meta header. Pixels stay encoded."""
    if data.startswith(b"DICM"):
        data = bytes(128) + data
    _check_inflated_size(data)
    dataset = pydicom.dcmread(BytesIO(data), force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little_endian = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset


def decode_pixels(dataset: Dataset) -> tuple[NDArray[Any], str]:
    """Of a radiograph."""
    if (frames := frame_count(dataset)) != 1:
        raise Unreadable(f"The file has {frames:,} frames, and a radiograph has one.")
    return next(decode_frames(dataset))


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def decode_frames(dataset: Dataset) -> Iterator[tuple[NDArray[Any], str]]:
    """Each one's stored values, (rows, columns) or (rows, columns, 3), and their photometric interpretation."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if not any(keyword in dataset for keyword in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise _no_pixels(dataset)
    if syntax not in TRANSFER_SYNTAXES:
        raise Unreadable(f"The transfer syntax {_name(syntax)} is not supported.")
    for keyword in ("Rows", "Columns", "BitsAllocated", "SamplesPerPixel", "PhotometricInterpretation"):
        if not dataset.get(keyword):
            raise Unreadable(f"The DICOM attribute {keyword} is missing.")
    if dataset.SamplesPerPixel not in (1, 3) or dataset.BitsAllocated > 64:
        raise Unreadable("SamplesPerPixel or BitsAllocated has a value that is not supported.")
    check_size(dataset.Columns, dataset.Rows)
    for index in range(frame_count(dataset)):
        yield _decode_frame(dataset, syntax, index)


def _decode_frame(dataset: Dataset, syntax: uid.UID, index: int) -> tuple[NDArray[Any], str]:
    plugin = codecs.PLUGIN if syntax in codecs.COMPRESSED else ""
    try:
        values, properties = get_decoder(syntax).as_array(dataset, index=index, decoding_plugin=plugin)
    except (ValueError, RuntimeError, AttributeError, NotImplementedError, StopIteration) as error:
        raise Unreadable(
            f"The pixel data ({_name(syntax)}) is cut off, damaged or unlike its header."
        ) from error
    photometric = str(properties["photometric_interpretation"])
    if photometric not in _PHOTOMETRIC or (photometric == "RGB") != (values.ndim == 3):
        raise Unreadable("The Photometric Interpretation is not grey, palette, RGB or full-range YBR.")
    if values.dtype.kind == "f" or (values.ndim == 3 and values.itemsize > 2):
        values = to_16_bits(values)
    return np.ascontiguousarray(values, values.dtype.newbyteorder("<")), photometric


def set_pixels(dataset: Dataset, values: NDArray[Any], photometric: str) -> None:
    """Describe and attach uncompressed pixels."""
    signed = values.dtype.kind == "i"
    needed = max(int(values.max()).bit_length(), (-int(values.min()) - 1).bit_length() * signed) + signed
    dataset.Rows, dataset.Columns = values.shape[:2]
    dataset.SamplesPerPixel = 3 if values.ndim == 3 else 1
    if values.ndim == 3:
        dataset.PlanarConfiguration = 0
    dataset.PhotometricInterpretation = photometric
    dataset.BitsAllocated = 8 * values.itemsize
    dataset.BitsStored = min(max(dataset.get("BitsStored") or 64, needed), dataset.BitsAllocated)
    dataset.HighBit = dataset.BitsStored - 1
    dataset.PixelRepresentation = int(signed)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.add_new("PixelData", "OB" if values.itemsize == 1 else "OW", values.tobytes())


def write_dicom(dataset: Dataset) -> bytes:
    """Explicit VR little endian, with an empty preamble and a fresh file meta header."""
    dataset.preamble = bytes(128)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.file_meta.ImplementationClassUID = IMPLEMENTATION_UID
    dataset.file_meta.ImplementationVersionName = "RADLOOP"
    file = BytesIO()
    pydicom.dcmwrite(file, dataset, enforce_file_format=True)
    return file.getvalue()


def _no_pixels(dataset: Dataset) -> Unreadable:
    kind = uid.UID(str(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or ""))
    if "Rows" in dataset or "Image Storage" in _name(kind):
        return Unreadable("The DICOM image has no pixel data; the file may be cut off.")
    if not kind:
        return Unreadable("The DICOM file is cut off or damaged: it does not say what it holds.")
    return NotAnImage(f"It is a DICOM object without an image: {_name(kind)}.")


def _name(identifier: uid.UID) -> str:
    return identifier.name if identifier.keyword else "(private or unknown)"


def _check_inflated_size(data: bytes) -> None:
    """pydicom inflates a deflated file whole, however large it turns out to be."""
    file = BytesIO(data)
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    size = 0
    while not inflater.eof and (piece := file.read(2**14)):
        size += len(inflater.decompress(piece))
        if size > MAX_FILE_BYTES:
            raise Unreadable(f"The file inflates to more than the limit of {MAX_FILE_BYTES // 2**20} MiB.")
