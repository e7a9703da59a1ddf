"""A trained ProjectedGAN of one class, with the VAE that chooses among its images."""

import numpy as np
from torch import nn

from radloop_worker.learning.arrays import Ids, Labels
from radloop_worker.learning.generators.pixels import Squares
from radloop_worker.learning.generators.projected.generator import Generator
from radloop_worker.learning.generators.projected.presets import Preset
from radloop_worker.learning.generators.projected.vae import Vae, cosines, query
from radloop_worker.learning.generators.selection import Candidate, new_seeds

KEPT_SHARE = 0.1


class ProjectedGan(nn.Module):
    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.preset = preset
        self.generator = Generator(preset)
        self.vae = Vae()

    def candidates(
        self, target: Labels, rng: np.random.Generator, generator: Generator | None = None
    ) -> list[Candidate]:
        seeds = new_seeds(rng, self.preset.generated)
        images = (generator or self.generator).generate(seeds)
        return [Candidate(image, 0, target, seed) for image, seed in zip(images, seeds, strict=True)]

    def sources(self, images: Squares, real: Squares) -> Ids:
        nearest: Ids = cosines(self.vae.means(images), self.vae.means(real)).argmax(1)
        return nearest

    def nearest(self, screened: list[Candidate], real: Squares) -> list[Candidate]:
        """A tenth of what was generated, each with its nearest real image as its source."""
        if not screened:
            return []
        codes = self.vae.means(np.stack([candidate.image for candidate in screened]))
        chosen, sources = query(codes, self.vae.means(real), round(KEPT_SHARE * self.preset.generated))
        for index, source in zip(chosen, sources, strict=True):
            screened[index].source = int(source)
        return [screened[index] for index in chosen]
