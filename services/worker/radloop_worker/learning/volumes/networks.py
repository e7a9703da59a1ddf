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

_BLOCKS, _DENSE = 5, 64


@dataclass(frozen=True)
class Layout:
    """All that it takes to build an ensemble again."""

    field: int
    sides: tuple[int, ...]
    width: int
    outputs: int
    dropout: float
    as_published: bool

    @classmethod
    def of(cls, preset: Preset, field: int, outputs: int) -> "Layout":
        scale = min(field / preset.sides[0], 1)
        sides = tuple(round(side * scale) for side in preset.sides)
        return cls(field, sides, preset.width, outputs, preset.dropout, preset.as_published)


class Network(nn.Module):
    """GroupNorm treats each volume alone, so that gradients accumulate exactly. BatchNorm's do not."""

    def __init__(self, layout: Layout, side: int) -> None:
        super().__init__()
        self.side, self.published = side, layout.as_published
        widths = [1, *(layout.width * min(2**block, 8) for block in range(_BLOCKS))]
        layers: list[nn.Module] = []
        for before, after in itertools.pairwise(widths):
            convolution = nn.Conv3d(before, after, 3, padding=1)
            nn.init.kaiming_normal_(convolution.weight)
            pool = nn.MaxPool3d(2, ceil_mode=True)
            # Pooling first leaves an eighth of the work for the rest.
            order = (
                (nn.ReLU(), nn.BatchNorm3d(after), pool)
                if self.published
                else (pool, nn.ReLU(), nn.GroupNorm(max(after // 16, 1), after))
            )
            layers += [convolution, *order, nn.Dropout3d(layout.dropout)]
        self.blocks = nn.Sequential(*layers)
        features = widths[-1] * (math.ceil(side / 2**_BLOCKS) ** 3 if self.published else 1)
        norm = nn.BatchNorm1d if self.published else nn.LayerNorm
        dense = [
            each
            for before in (features, _DENSE)
            for each in (nn.Linear(before, _DENSE), nn.ReLU(), norm(_DENSE), nn.Dropout(layout.dropout))
        ]
        self.dense = nn.Sequential(*dense, nn.Linear(_DENSE, layout.outputs))

    def forward(self, cubes: Tensor) -> Tensor:
        if cubes.shape[-1] != self.side:
            cubes = functional.interpolate(cubes, (self.side,) * 3, mode="trilinear")
        features = self.blocks(cubes).flatten(2)
        logits: Tensor = self.dense(features.flatten(1) if self.published else features.amax(2)).float()
        return logits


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
