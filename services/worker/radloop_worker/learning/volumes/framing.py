"""From a prepared volume, with 1 mm voxels, to a network's input. One frame serves all, so that size is not lost."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from radloop_worker.learning.arrays import Grey

Voxels = NDArray[np.uint8]  # (slices, rows, columns)
SLABS = 16
_SMALLEST_FIELD = 16


def field_of(shapes: Iterable[tuple[int, ...]]) -> int:
    """The side of the frame. The largest twentieth of these volumes will be shrunk to fit it."""
    return max(math.ceil(np.quantile([max(shape) for shape in shapes], 0.95)), _SMALLEST_FIELD)


def slabs(volume: Voxels, field: int) -> list[Grey]:
    """Axial maximum-intensity projections. Every voxel is in one, so that no nodule falls between two slices."""
    side = max(field, *volume.shape[1:])
    return [_padded(each.max(0), side) for each in np.array_split(volume, min(SLABS, len(volume)))]


def cube(volume: Voxels, field: int, side: int) -> Voxels:
    """Padded with air, and resized."""
    scale = side / max(field, *volume.shape)
    shape = tuple(max(round(each * scale), 1) for each in volume.shape)
    values = torch.tensor(volume)[None, None].float()
    resized = functional.interpolate(values, shape, mode="area" if scale < 1 else "trilinear")
    return _padded(resized[0, 0].round().byte().numpy(), side)


def _padded(values: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
    return np.pad(values, [((side - each) // 2, (side - each + 1) // 2) for each in values.shape])
