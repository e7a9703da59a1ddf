"""G(x, z, c) and its critic."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from radloop_worker.learning.generators.cagan.lungs import CODE
from radloop_worker.learning.generators.cagan.presets import Preset
from radloop_worker.learning.generators.deformation import deform, spline
from radloop_worker.learning.generators.pixels import resized

_CONDITION = 128
_FURTHEST = 0.04  # that a border may move, as a share of the side


class _Layer(nn.Module):
    """A convolution and batch normalisation, whose scale and shift follow z and c."""

    def __init__(self, convolution: nn.Conv2d | nn.ConvTranspose2d) -> None:
        super().__init__()
        self.convolution = convolution
        self.norm = nn.BatchNorm2d(convolution.out_channels, affine=False)
        self.style = nn.Linear(_CONDITION, 2 * convolution.out_channels)

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.style(condition)[..., None, None].chunk(2, 1)
        return torch.addcmul(shift, self.norm(self.convolution(features)), 1 + scale)


class Generator(nn.Module):
    """Three strided convolutions, three residual blocks, three transposed convolutions, and the output."""

    def __init__(self, preset: Preset, findings: int) -> None:
        super().__init__()
        self.pixels = preset.generator_pixels
        self.redraws = preset.as_published
        widths = [preset.width * each for each in (1, 2, 4)]
        self.shape = nn.Linear(CODE, _CONDITION)
        self.target = nn.Linear(2 * findings, _CONDITION)
        nn.init.normal_(self.target.weight, std=0.7)  # or 256 numbers of shape would drown one of class
        self.down = nn.ModuleList(
            _Layer(nn.Conv2d(before, after, 4, 2, 1, bias=False))
            for before, after in itertools.pairwise([1 if self.redraws else 2, *widths])
        )
        self.blocks = nn.ModuleList(
            _Layer(nn.Conv2d(widths[2], widths[2], 3, 1, 1, bias=False)) for _ in range(6)
        )
        self.up = nn.ModuleList(
            _Layer(nn.ConvTranspose2d(before, after, 4, 2, 1, bias=False))
            for before, after in itertools.pairwise([*widths[::-1], preset.width // 2])
        )
        self.out = nn.Conv2d(preset.width // 2, 1 if self.redraws else 5, 3, 1, 1)

    def forward(self, images: Tensor, masks: Tensor, code: Tensor, source: Tensor, target: Tensor) -> Tensor:
        """`source` and `target` are (images, findings): 1 present, -1 absent, 0 unknown. Any size of image."""
        small = resized(images, self.pixels)
        features = small if self.redraws else torch.cat([small, resized(masks, self.pixels)], 1)
        features = features.contiguous(memory_format=torch.channels_last)
        condition = functional.silu(
            self.shape(code) + self.target(torch.cat([target, target - source], 1) / 2)
        )
        skips = []
        for layer in self.down:
            skips.append(features := layer(features, condition).relu())
        for at in range(0, len(self.blocks), 2):
            features = features + self.blocks[at + 1](self.blocks[at](features, condition).relu(), condition)
        for layer, skip in zip(self.up, reversed(skips), strict=True):
            features = layer(features if self.redraws else features + skip, condition).relu()
        out: Tensor = self.out(features).float()
        return resized(out.tanh(), images.shape) if self.redraws else _changed(images, masks, out)


def _changed(images: Tensor, masks: Tensor, change: Tensor) -> Tensor:
    """In and near the lungs, density is added, the film's own detail is dimmed or lifted, and borders are moved.

    Each is too smooth to draw a rib or a grid, so whatever is sharp in the result was in the film.
    """
    side = change.shape[-1]
    change = change.tanh()
    near = resized(functional.max_pool2d(resized(masks, side // 4), 3, 1, 1), side)
    maps = spline(resized(change[:, :3], side // 5), (side, side)) * near
    # Detail may double, but loses under a third: blur alone would pass for disease with any classifier.
    gains = (0.55 * maps[:, 1:] + 0.2 * maps[:, 1:].square()).expm1()
    density, coarse_gain, fine_gain = resized(torch.cat([0.6 * maps[:, :1], gains], 1), images.shape).chunk(
        3, 1
    )
    blurred = resized(resized(images, side), images.shape)
    broad = spline(resized(images, side // 4), images.shape)
    toned = images + density + coarse_gain * (blurred - broad) + fine_gain * (images - blurred)
    return deform(toned, _FURTHEST * functional.pad(resized(change[:, 3:], 6), (1, 1, 1, 1)))


class Critic(nn.Module):
    """Six layers, a PatchGAN head and a class head. No normalisation, which would break the gradient penalty."""

    def __init__(self, preset: Preset, findings: int, channels: int = 1) -> None:
        super().__init__()
        widths = [channels, *(preset.critic_width * each for each in (1, 2, 4, 8, 16))]
        layers = [nn.Conv2d(before, after, 4, 2, 1) for before, after in itertools.pairwise(widths)]
        layers.append(nn.Conv2d(widths[-1], widths[-1], 3, 1, 1))
        self.body = nn.Sequential(*(each for layer in layers for each in (layer, nn.LeakyReLU(0.2))))
        for layer in layers:
            nn.init.kaiming_normal_(layer.weight, 0.2)
        self.patches = nn.Conv2d(widths[-1], 1, 3, 1, 1)
        self.classes = nn.Linear(widths[-1] * (preset.pixels // 32) ** 2, findings)
        # Asks "a real film with this answer?" (Miyato and Koyama, 2018), so an unchanged film cannot pass.
        self.goals = None if preset.as_published else nn.Embedding(2 * findings, widths[-1])
        if self.goals:
            nn.init.normal_(self.goals.weight, std=0.02)

    def forward(self, images: Tensor, goals: Tensor) -> tuple[Tensor, Tensor]:
        """How real each image looks, and its class logits."""
        features = self.body(images.contiguous(memory_format=torch.channels_last))
        realness = self.patches(features).float().mean((1, 2, 3))
        if self.goals:
            realness = realness + (self.goals(goals) * features.float().mean((2, 3))).sum(1)
        return realness, self.classes(features.flatten(1)).float()
