"""Two 3D networks that see one volume at two sizes."""

import itertools
import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from radloop_worker.learning.arrays import Vectors
from radloop_worker.learning.device import autocast
from radloop_worker.learning.volumes.framing import Voxels
from radloop_worker.learning.volumes.presets import Preset

_BLOCKS = 5
_DENSE = 64
_WINDOWS = 16
# On the CPU, PyTorch 2.14's bfloat16 Conv3d gives a wrong weight gradient for a 2 x 2 x 2 input.
# Blocks this small cost next to nothing in float32.
_FULL_PRECISION_SIDE = 4


@dataclass(frozen=True)
class Layout:
    """All that it takes to build an ensemble again."""

    field: int
    sides: tuple[int, ...]
    width: int
    outputs: int
    dropout: float
    as_published: bool
    # BatchNorm learns faster, but only GroupNorm treats each volume alone, so that gradients accumulate exactly.
    group_norm: bool

    @classmethod
    def of(cls, preset: Preset, field: int, outputs: int) -> "Layout":
        scale = min(field / preset.sides[0], 1)
        sides = tuple(round(side * scale) for side in preset.sides)
        group_norm = preset.at_once < preset.batch and not preset.as_published
        return cls(field, sides, preset.width, outputs, preset.dropout, preset.as_published, group_norm)


class Network(nn.Module):
    """Unless as published, the dense layers see every block's mean and maximum, and the input's own densities."""

    def __init__(self, layout: Layout, side: int) -> None:
        super().__init__()
        self.side = side
        self.published = layout.as_published
        widths = [layout.width * min(2**block, 8) for block in range(_BLOCKS)]
        self.blocks = nn.ModuleList(_block(layout, *each) for each in itertools.pairwise([1, *widths]))
        features = (
            widths[-1] * math.ceil(side / 2**_BLOCKS) ** 3 if self.published else _WINDOWS + 2 * sum(widths)
        )
        norm = nn.LayerNorm if layout.group_norm else nn.BatchNorm1d
        dense = [
            each
            for before in (features, _DENSE)
            for each in (nn.Linear(before, _DENSE), nn.ReLU(), norm(_DENSE), nn.Dropout(2 * layout.dropout))
        ]
        self.dense = nn.Sequential(norm(features), *dense, nn.Linear(_DENSE, layout.outputs))

    def forward(self, cubes: Tensor) -> Tensor:
        # How much lies above each density. Beside the edges, convolutions hardly notice calcium from soft tissue.
        windows = ((cubes * _WINDOWS - low).clamp(0, 1).sum((2, 3, 4)) for low in range(_WINDOWS))
        pooled = [] if self.published else [each.log1p() for each in windows]
        if cubes.shape[-1] != self.side:
            cubes = functional.interpolate(cubes, (self.side,) * 3, mode="trilinear")
        for block in self.blocks:
            if cubes.shape[-1] > _FULL_PRECISION_SIDE:
                cubes = block(cubes)
            else:
                with torch.autocast(cubes.device.type, enabled=False):
                    cubes = block(cubes.float())
            pooled += [cubes.float().mean((2, 3, 4)), cubes.amax((2, 3, 4)).float()]
        # In full precision: a small lesion moves a mean by less than bfloat16 can tell.
        with torch.autocast(cubes.device.type, enabled=False):
            logits: Tensor = self.dense(cubes.flatten(1).float() if self.published else torch.cat(pooled, 1))
        return logits


def _block(layout: Layout, before: int, after: int) -> nn.Module:
    norm = nn.GroupNorm(max(after // 16, 1), after) if layout.group_norm else nn.BatchNorm3d(after)
    pool = nn.MaxPool3d(2, ceil_mode=True)
    # Pooling first leaves an eighth of the work for the rest.
    order = (nn.ReLU(), norm, pool) if layout.as_published else (pool, nn.ReLU(), norm)
    return nn.Sequential(nn.Conv3d(before, after, 3, padding=1), *order, nn.Dropout3d(layout.dropout))


class Ensemble(nn.Module):
    """Takes (volumes, 1, side, side, side), from 0 to 255. Gives one network's logits, then the other's."""

    mean: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.networks = nn.ModuleList(Network(layout, side) for side in layout.sides)
        self.register_buffer("mean", torch.tensor(0.0))
        self.to(memory_format=torch.channels_last_3d).eval()

    def centred(self, cubes: Tensor) -> Tensor:
        return cubes / 255 - self.mean

    def forward(self, cubes: Tensor) -> Tensor:
        return torch.cat([network(self.centred(cubes)) for network in self.networks], 1)

    @torch.no_grad()
    def logits(self, cube: Voxels) -> Vectors:
        """Of one volume alone: in a batch, rounding would depend on its neighbours."""
        with autocast(self.mean.device):
            logits: Tensor = self(torch.tensor(cube, device=self.mean.device)[None, None].float())
        return logits[0].half().cpu().numpy()
