"""Between stored grey images and the (images, 1, rows, columns) tensors, from -1 to 1, that generators work on."""

from functools import lru_cache

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from radloop_worker.learning.arrays import Grey
from radloop_worker.learning.backbone import square

Squares = NDArray[np.uint8]  # (images, side, side)
_SMALLEST_SIDE = 224


def framed(image: Grey, side: int, *, crop: bool) -> Grey:
    """Square, with the anatomy's proportions kept: the middle cut out, or black added at the sides."""
    frame = min(image.shape) if crop else max(image.shape)
    padded = np.pad(
        image, [(spare // 2, spare - spare // 2) for spare in (max(frame - each, 0) for each in image.shape)]
    )
    top, left = ((each - frame) // 2 for each in padded.shape)
    return square(padded[top : top + frame, left : left + frame], side)


def readable(image: Grey) -> Grey:
    """Enlarged, if it is too small to put before a reader."""
    if (scale := _SMALLEST_SIDE / min(image.shape)) <= 1:
        return image
    return np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC), np.uint8)


def to_tensor(images: Squares, device: torch.device) -> Tensor:
    return scaled(torch.tensor(images, device=device))


def scaled(squares: Tensor) -> Tensor:
    return squares[:, None].float() / 127.5 - 1


def to_grey(images: Tensor) -> Squares:
    return ((images[:, 0].detach().float() + 1) * 127.5).round().clamp(0, 255).byte().cpu().numpy()


def resized(images: Tensor, size: int | tuple[int, ...] | torch.Size) -> Tensor:
    rows, columns = (size, size) if isinstance(size, int) else size[-2:]
    if images.shape[-2:] == (rows, columns):
        return images
    if images.shape[-2] < rows or images.shape[-1] < columns:
        return functional.interpolate(images, (rows, columns), mode="bilinear")
    # Adaptive average pooling, which MPS has only for sizes that divide evenly.
    down, across = (
        _windows(before, after, images.device)
        for before, after in zip(images.shape[-2:], (rows, columns), strict=True)
    )
    with torch.autocast(images.device.type, enabled=False):
        return down @ images.float() @ across.T


@lru_cache(maxsize=64)
def _windows(before: int, after: int, device: torch.device) -> Tensor:
    return functional.adaptive_avg_pool1d(torch.eye(before), after).T.to(device)
