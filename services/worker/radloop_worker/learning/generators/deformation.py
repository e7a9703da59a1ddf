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
_SPREAD, _LIMIT = 0.03, 0.05


def control_points(seeds: Sequence[int]) -> Tensor:
    """(seeds, 2, points, points): shifts right and down. None crosses the frame's edge, so no gap opens there."""
    shifts = np.stack(
        [np.random.default_rng(seed).normal(0, _SPREAD, (2, _POINTS, _POINTS)) for seed in seeds]
    )
    shifts[:, 0, :, [0, -1]] = shifts[:, 1, [0, -1], :] = 0
    return torch.from_numpy(shifts.clip(-_LIMIT, _LIMIT)).float()


def deform(images: Tensor, points: Tensor, *, sharp: bool = True) -> Tensor:
    """The same points deform an image and its mask alike, at any size. Bilinear sampling would blur a film."""
    shifts = spline(points.to(images.device), images.shape)
    unmoved = torch.eye(2, 3, device=images.device)[None]
    grid = functional.affine_grid(unmoved, [1, *images.shape[1:]], align_corners=False)
    grid = grid + 2 * shifts.permute(0, 2, 3, 1)
    return functional.grid_sample(
        images, grid, "bicubic" if sharp else "bilinear", "border", align_corners=False
    )


def spline(points: Tensor, shape: Sequence[int]) -> Tensor:
    """The smooth surface over a square grid of control points, sampled at the last two sizes of `shape`."""
    down, across = (_basis(side, points.shape[-1]).to(points.device) for side in shape[-2:])
    with torch.autocast(points.device.type, enabled=False):  # half precision would show as steps
        return down @ points.float() @ across.T


@lru_cache(maxsize=64)
def _basis(side: int, points: int) -> Tensor:
    knots = np.pad(np.linspace(0, 1, points - 2), 3, mode="edge")
    return torch.from_numpy(BSpline.design_matrix((np.arange(side) + 0.5) / side, knots, 3).toarray()).float()
