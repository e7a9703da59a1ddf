"""The steps of preparation that depend on the volume alone. They are done once, and the result is stored.

Padding, centring and resizing depend on the training set, so each model does those with statistics of its own.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from radloop.volumes.lungs import Inside, find_lungs, stretched
from radloop.volumes.volume import Volume

LOWEST_HU, HIGHEST_HU = -1000, 400
_MOST_VOXELS_A_SIDE = 512


@dataclass(frozen=True)
class Prepared:
    """`values` has 1 mm voxels, cropped to the mask. 0 is air and all outside the mask, and 255 is 400 HU."""

    values: NDArray[np.uint8]
    # It is not a whole chest, so left and right mean nothing in it.
    cut_out: bool

    def to_bytes(self) -> bytes:
        import imagecodecs

        return bytes(
            imagecodecs.zstd_encode(save({"values": self.values, "cut_out": np.array(self.cut_out)}))
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Prepared":
        import imagecodecs

        arrays = load(bytes(imagecodecs.zstd_decode(data)))
        return cls(arrays["values"], bool(arrays["cut_out"]))


def prepare(volume: Volume, mask: Inside | None = None) -> Prepared:
    """Without lungs, whatever is above the background is kept. A slice at a time, and in 8 bits, to bound memory."""
    lungs = find_lungs(volume)
    mask = lungs if mask is None else mask
    low, high = LOWEST_HU, HIGHEST_HU
    if not volume.hounsfield:
        low, high = min(int(volume.values.min()), 0), max(int(volume.values.max()), 255)
    levels = np.arange(2**16, dtype=np.uint16).view(np.int16).astype(np.float32)
    tones = np.rint(np.interp(levels, (low, high), (0, 255))).astype(np.uint8)
    extent = volume.spacing * volume.values.shape
    slices, rows, columns = np.rint(extent / max(extent.max() / _MOST_VOXELS_A_SIDE, 1)).clip(1).astype(int)
    values = np.stack([_resized(tones[plane.view(np.uint16)], rows, columns) for plane in volume.values])
    values = _resized(values.reshape(len(values), -1), slices, rows * columns).reshape(slices, rows, columns)
    inside = values > 0 if mask is None else stretched(mask, values.shape)
    values *= inside
    used = [np.flatnonzero(inside.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
    box = tuple(slice(each[0], each[-1] + 1) if len(each) else slice(1) for each in used)
    return Prepared(np.ascontiguousarray(values[box]), cut_out=lungs is None)


def _resized(plane: NDArray[np.uint8], rows: int, columns: int) -> NDArray[np.uint8]:
    method = cv2.INTER_AREA if rows * columns < plane.size else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(plane, (int(columns), int(rows)), interpolation=method), np.uint8)
