"""Smooth random changes of shape, by a cubic B-spline over the whole frame (Rueckert et al., 1999)."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from scipy.interpolate import BSpline
from torch import Tensor
from torch.nn import functional

_POINTS = 6
# Of a control point, as a share of the side. The limit is too short for the frame ever to fold over.
_SPREAD = 0.03
_LIMIT = 0.05


def control_points(seeds: Sequence[int]) -> Tensor:
    """(seeds, 2, points, points): shifts right and down. None crosses the frame's edge, so no gap opens there."""
    shifts = np.stack(
        [np.random.default_rng(seed).normal(0, _SPREAD, (2, _POINTS, _POINTS)) for seed in seeds]
    )
    shifts[:, 0, :, [0, -1]] = shifts[:, 1, [0, -1], :] = 0
    return torch.from_numpy(shifts.clip(-_LIMIT, _LIMIT)).float()


def random_points(rng: np.random.Generator, count: int) -> Tensor:
    return control_points(rng.integers(2**62, size=count).tolist())


def deform(images: Tensor, points: Tensor, *, sharp: bool = True) -> Tensor:
    """The same points deform an image and its mask alike, at any size. Bilinear sampling would blur a film."""
    # Not affine_grid, which under autocast rounds the places to half a pixel.
    down, across = (
        (2 * torch.arange(side, device=images.device) + 1) / side - 1 for side in images.shape[-2:]
    )
    unmoved = torch.stack(torch.meshgrid(across, down, indexing="xy"), 2)
    grid = unmoved + 2 * spline(points, images.shape).permute(0, 2, 3, 1)
    return functional.grid_sample(
        images, grid, "bicubic" if sharp else "bilinear", "border", align_corners=False
    )


def spline(points: Tensor, shape: Sequence[int]) -> Tensor:
    """The smooth surface over a square grid of control points, sampled at the last two sizes of `shape`."""
    down, across = (_basis(side, points.shape[-1], points.device) for side in shape[-2:])
    with torch.autocast(points.device.type, enabled=False):  # half precision would show as steps
        return down @ points.float() @ across.T


@lru_cache(maxsize=64)
def _basis(side: int, points: int, device: torch.device) -> Tensor:
    knots = np.pad(np.linspace(0, 1, points - 2), 3, mode="edge")
    basis = BSpline.design_matrix((np.arange(side) + 0.5) / side, knots, 3).toarray()
    return torch.from_numpy(basis).float().to(device)
