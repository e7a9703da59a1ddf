"""A trained CAGAN: everything that generating needs, and nothing that only training does."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from radloop_worker.learning.arrays import Grey, Labels
from radloop_worker.learning.device import autocast
from radloop_worker.learning.generators.cagan.lungs import CODE, LungNet, ShapeAutoencoder
from radloop_worker.learning.generators.cagan.networks import Generator
from radloop_worker.learning.generators.cagan.presets import Preset
from radloop_worker.learning.generators.deformation import control_points, deform
from radloop_worker.learning.generators.goals import signs
from radloop_worker.learning.generators.pixels import readable, resized, to_grey, to_tensor


class Variant(StrEnum):
    """The last two are the paper's ablations. Neither changes an image's class."""

    CAGAN = "cagan"
    GAN = "gan"
    DAGAN = "dagan"  # driven by noise and not by shape (Antoniou et al., 2017)


class GeneratorInputs(NamedTuple):
    """Images are (images, 1, rows, columns)."""

    shown: Tensor
    masks: Tensor  # of the lungs, deformed
    code: Tensor  # z, (images, CODE)
    wanted: Tensor  # what the output should resemble


class Cagan(nn.Module):
    def __init__(self, preset: Preset, findings: int, variant: Variant = Variant.CAGAN) -> None:
        super().__init__()
        self.preset = preset
        self.variant = variant
        self.lungs = LungNet(preset.lung_width, preset.lung_pixels)
        self.shapes = ShapeAutoencoder()
        self.generator = Generator(preset, findings)

    @property
    def transfers(self) -> bool:
        return self.variant is Variant.CAGAN

    @property
    def device(self) -> torch.device:
        return self.generator.out.weight.device

    @torch.no_grad()
    def masks(self, images: Tensor) -> Tensor:
        with autocast(self.device):
            masks: Tensor = self.lungs(images).sigmoid()
        return masks

    def variations(self, seeds: Sequence[int]) -> Tensor:
        """What each seed stands for: the control points of a deformation, or for DAGAN z itself."""
        if self.variant is not Variant.DAGAN:
            return control_points(seeds)
        noise = [np.random.default_rng(seed).standard_normal(CODE, np.float32) for seed in seeds]
        return torch.from_numpy(np.stack(noise))

    @torch.no_grad()
    def inputs(self, images: Tensor, masks: Tensor, variations: Tensor) -> GeneratorInputs:
        if self.variant is Variant.DAGAN:
            return GeneratorInputs(images, masks, variations, images)
        masks = deform(masks, variations, sharp=False)
        wanted = deform(images, variations).clamp(-1, 1)
        shown = images if self.preset.as_published else wanted
        return GeneratorInputs(shown, masks, self.shapes.code(masks), wanted)

    @torch.no_grad()
    def generate(self, image: Grey, label: Labels, targets: Labels, seeds: Sequence[int]) -> list[Grey]:
        """One image for each target and seed, of the source's own size and shape, or larger if that is tiny."""
        film = to_tensor(readable(image)[None], self.device)
        mask = self.masks(resized(film, self.preset.pixels))
        source, wanted = (torch.from_numpy(signs(each)).to(self.device) for each in (label[None], targets))
        made: list[Grey] = []
        for at in range(0, len(seeds), 8):
            variations = self.variations(seeds[at : at + 8]).to(self.device)
            films, masks = (each.expand(len(variations), -1, -1, -1) for each in (film, mask))
            shown, masks, code, _ = self.inputs(films, masks, variations)
            made += list(to_grey(self.generator(shown, masks, code, source, wanted[at : at + 8])))
        return made
