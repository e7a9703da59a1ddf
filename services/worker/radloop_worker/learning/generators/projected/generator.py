"""The lighter generator of FastGAN (Liu et al., 2021), in one grey channel."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from radloop_worker.learning.device import autocast
from radloop_worker.learning.generators.pixels import Squares, to_grey
from radloop_worker.learning.generators.projected.presets import Preset

LATENT = 256
_WIDTHS = {4: 16, 8: 16, 16: 8, 32: 4, 64: 2, 128: 1, 256: 0.5}
# Skip-layer excitation: the map of each side on the right gates the channels of the side on the left.
_GATED_BY = {64: 4, 128: 8, 256: 16}


class Generator(nn.Module):
    def __init__(self, preset: Preset) -> None:
        super().__init__()
        widths = {side: int(preset.width * each) for side, each in _WIDTHS.items() if side <= preset.pixels}
        self.first = nn.Sequential(
            nn.Linear(LATENT, 2 * widths[4] * 16),
            nn.Unflatten(1, (-1, 4, 4)),
            nn.BatchNorm2d(2 * widths[4]),
            nn.GLU(1),
        )
        # Without a constant of its own at each place, it takes hours to find out where in the frame it is drawing.
        nn.init.normal_(self.first.get_parameter("0.bias"))
        self.blocks = nn.ModuleDict(
            {
                str(side): nn.Sequential(
                    nn.Upsample(scale_factor=2),
                    nn.Conv2d(widths[smaller], 2 * widths[side], 3, 1, 1, bias=False),
                    nn.BatchNorm2d(2 * widths[side]),
                    nn.GLU(1),
                )
                for smaller, side in itertools.pairwise(widths)
            }
        )
        self.gates = nn.ModuleDict(
            {
                str(side): nn.Sequential(
                    nn.AdaptiveAvgPool2d(4),
                    nn.Conv2d(widths[small], widths[side], 4),
                    nn.SiLU(),
                    nn.Conv2d(widths[side], widths[side], 1),
                    nn.Sigmoid(),
                )
                for side, small in _GATED_BY.items()
                if side in widths
            }
        )
        self.out = nn.Conv2d(widths[preset.pixels], 1, 3, 1, 1)

    def forward(self, latents: Tensor) -> Tensor:
        features = self.first(latents).contiguous(memory_format=torch.channels_last)
        maps = {4: features}
        for side, block in self.blocks.items():
            features = block(features)
            if side in self.gates:
                features = features * self.gates[side](maps[_GATED_BY[int(side)]])
            maps[int(side)] = features
        images: Tensor = self.out(features).float()
        return images

    @torch.no_grad()
    def generate(self, seeds: Sequence[int]) -> Squares:
        """An image depends on its seed alone."""
        device = self.out.weight.device
        latents = np.stack(
            [np.random.default_rng(seed).standard_normal(LATENT, np.float32) for seed in seeds]
        )
        with autocast(device):
            return np.concatenate(
                [to_grey(self(each)) for each in torch.from_numpy(latents).to(device).split(16)]
            )
