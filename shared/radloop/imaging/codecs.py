"""A pydicom decoder plugin on imagecodecs.

One permissively licensed library then covers every compressed syntax, 12-bit JPEG included, and
releases the GIL while it works.
"""

import struct
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

PLUGIN = "imagecodecs"
_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
_JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
COMPRESSED = (*_JPEG, *_JPEG_LS, *_JPEG_2000, uid.RLELossless)


def is_available(syntax: str) -> bool:
    return syntax in COMPRESSED


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    syntax = runner.transfer_syntax
    colour = runner.samples_per_pixel > 1
    shape = (runner.rows, runner.columns, *([runner.samples_per_pixel] if colour else []))
    if syntax == uid.RLELossless:
        runner.set_option("planar_configuration", 1)
        room = int(runner.frame_length(unit="bytes"))
        return bytes(imagecodecs.dicomrle_decode(frame, runner.pixel_dtype, out=room))
    # End markers are checked here because libjpeg fills a cut-off image with grey and reports success.
    if (
        b"\xff\xd9" not in frame[-64:]
        and not frame.rstrip(b"\0").endswith(b"\xff\xd9")
        and syntax not in _JPEG_2000
    ):
        raise ValueError("the frame has no end marker")
    # Each decoder is held to the size in the DICOM header, which has been checked against the limits.
    if syntax in _JPEG_2000:
        width, height, left, top = struct.unpack_from(">4I", frame, frame.index(b"\xff\x4f\xff\x51") + 8)
        if (height - top, width - left) != shape[:2]:
            raise ValueError("the frame's size is not the header's")
        samples = imagecodecs.jpeg2k_decode(frame)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    else:
        out = np.empty(shape, np.uint8 if _precision(frame) <= 8 else np.uint16)
        if syntax in _JPEG_LS:
            samples = _jpeg_ls(frame, out)
        else:  # the same space in and out: pydicom converts colour, by the DICOM header
            space = "RGB" if colour else None
            samples = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space, out=out)
    runner.set_option("planar_configuration", 0)
    return samples.astype(runner.pixel_dtype, copy=False).tobytes()


def _jpeg_ls(frame: bytes, out: NDArray[Any]) -> NDArray[Any]:
    """Colour that is coded plane by plane has one component in each scan, and needs a buffer of planes."""
    if out.ndim == 3 and frame[_segment(frame, 0xDA) + 4] == 1:
        out = out.reshape(out.shape[2], *out.shape[:2])
    return imagecodecs.jpegls_decode(frame, out=out)


def _precision(frame: bytes) -> int:
    """Bits per sample, from the start-of-frame segment."""
    return frame[_segment(frame, 0xC0, 0xC1, 0xC2, 0xC3, 0xF7) + 4]


def _segment(frame: bytes, *markers: int) -> int:
    """Where the first such segment of a JPEG or JPEG-LS stream starts."""
    at = 2
    while (marker := frame[at + 1]) not in markers:
        at += 1 if marker == 0xFF else 2 + int.from_bytes(frame[at + 2 : at + 4])
    return at


for _syntax in COMPRESSED:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
