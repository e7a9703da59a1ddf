"""The steps of preparation that depend on the volume alone. They are done once, and the result is stored.

Padding, centring and resizing depend on the training set, so each model does those with statistics of its own.
"""

import zlib
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from radloop.imaging.ct.lungs import Inside, find_chest, stretched
from radloop.imaging.ct.volume import Volume

LOWEST_HU = -1000
HIGHEST_HU = 400
_MOST_VOXELS_A_SIDE = 512


@dataclass(frozen=True)
class Prepared:
    """`values` has 1 mm voxels, cropped to the mask. 0 is air and all outside the mask, and 255 is 400 HU."""

    values: NDArray[np.uint8]
    # It is not a whole chest, so left and right mean nothing in it.
    cut_out: bool
    # Where the lungs are in `values`, if the mask was found and not supplied.
    lungs: Inside | None = None
    # Stored without a checksum, and so with nothing outside the lungs.
    outdated: bool = False

    def to_bytes(self) -> bytes:
        import imagecodecs

        arrays = {
            "values": self.values,
            "cut_out": np.array(self.cut_out),
            "checksum": np.array(zlib.crc32(self.values.tobytes())),
        }
        if self.lungs is not None:
            arrays["lungs"] = np.packbits(self.lungs)
        return bytes(imagecodecs.zstd_encode(save(arrays)))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Prepared":
        import imagecodecs

        arrays = load(bytes(imagecodecs.zstd_decode(data)))
        values = arrays["values"]
        checksum = arrays.get("checksum")
        lungs = arrays.get("lungs")
        if checksum is not None and checksum != zlib.crc32(values.data):
            raise ValueError("The prepared volume does not match its checksum.")
        if lungs is not None:
            lungs = np.unpackbits(lungs, count=values.size).view(np.bool_).reshape(values.shape)
        return cls(values, bool(arrays["cut_out"]), lungs, outdated=checksum is None)

    def lungs_only(self) -> "Prepared":
        """For a stored model that was fitted to the lungs alone."""
        if self.lungs is None:
            return self
        box = _bounding_box(self.lungs)
        return Prepared(self.values[box] * self.lungs[box], self.cut_out)


def prepare(volume: Volume, mask: Inside | None = None) -> Prepared:
    """Keeps `mask`, else the chest, else all above the background. A slice at a time and in 8 bits, to bound memory."""
    chest = find_chest(volume)
    low = LOWEST_HU
    high = HIGHEST_HU
    if not volume.hounsfield:
        low = min(int(volume.values.min()), 0)
        high = max(int(volume.values.max()), 255)
    levels = np.arange(2**16, dtype=np.uint16).view(np.int16).astype(np.float32)
    tones = np.rint(np.interp(levels, (low, high), (0, 255))).astype(np.uint8)
    extent = volume.spacing * volume.values.shape
    slices, rows, columns = np.rint(extent / max(extent.max() / _MOST_VOXELS_A_SIDE, 1)).clip(1).astype(int)
    values = np.stack([_resized(tones[plane.view(np.uint16)], rows, columns) for plane in volume.values])
    values = _resized(values.reshape(len(values), -1), slices, rows * columns).reshape(slices, rows, columns)
    lungs = None
    if mask is not None:
        inside = stretched(mask, values.shape)
    elif chest:
        inside = stretched(chest.whole, values.shape)
        lungs = stretched(chest.lungs, values.shape)
    else:
        inside = values > 0
    values *= inside
    box = _bounding_box(inside)
    return Prepared(np.ascontiguousarray(values[box]), chest is None, None if lungs is None else lungs[box])


def _bounding_box(inside: Inside) -> tuple[slice, ...]:
    used = [np.flatnonzero(inside.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
    return tuple(slice(each[0], each[-1] + 1) if len(each) else slice(1) for each in used)


def _resized(plane: NDArray[np.uint8], rows: int, columns: int) -> NDArray[np.uint8]:
    method = cv2.INTER_AREA if rows * columns < plane.size else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(plane, (int(columns), int(rows)), interpolation=method), np.uint8)
