"""Lung masks of radiographs, however they were painted."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from radloop.inputs.errors import Unreadable
from radloop.inputs.limits import ASPECT_TOLERANCE, MOST_MASK_VALUES


def binary_mask(samples: NDArray[Any], width: int, height: int) -> NDArray[np.uint8]:
    """0 or 255, at its image's size. `samples` are grey or RGB."""
    rows, columns = samples.shape[:2]
    if abs(columns / rows / (width / height) - 1) > ASPECT_TOLERANCE:
        raise Unreadable(
            f"The mask is {columns} x {rows}, which is not the shape of its {width} x {height} image."
        )
    levels = _distance_from_background(samples.reshape(rows, columns, -1).astype(np.int32))
    counts = np.bincount(levels.ravel())
    top = len(counts) - 1
    if top == 0:
        raise Unreadable("The mask is empty.")
    if np.count_nonzero(counts) <= MOST_MASK_VALUES:  # such as 1 for the left lung and 2 for the right
        inside = levels > 0
    elif counts[top // 8 : top - top // 8].sum() < 0.1 * levels.size:  # soft or JPEG edges
        inside = levels > top / 2
    else:
        raise Unreadable("It has many shades of grey, so it looks like an image and not a mask.")
    resized = cv2.resize(inside.astype(np.uint8) * 255, (width, height), interpolation=cv2.INTER_LINEAR)
    return (resized >= 128).astype(np.uint8) * 255


def _distance_from_background(samples: NDArray[np.int32]) -> NDArray[np.int32]:
    """The background is black, unless another colour fills all the border but not all the mask."""
    border = np.concatenate([samples[0], samples[-1], samples[:, 0], samples[:, -1]])
    spread = np.ptp(samples, axis=(0, 1)).max()
    background = border[0] if np.ptp(border, axis=0).max() < spread / 8 else 0
    distance: NDArray[np.int32] = np.abs(samples - background).max(axis=2)
    return distance
