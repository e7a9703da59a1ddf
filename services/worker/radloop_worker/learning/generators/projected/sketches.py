"""Deformed films, each with a latent that holds its principal components, scaled to look like the generator's noise.

The generator first learns to draw the films from these, and is held to that in the game. So it knows the anatomy
from the start, and cannot drop a kind of film that the discriminators find easy to catch.
"""

import numpy as np
import torch
from torch import Tensor

from radloop_worker.learning.generators.deformation import control_points, deform
from radloop_worker.learning.generators.pixels import Squares, resized, to_tensor
from radloop_worker.learning.generators.projected.generator import LATENT

_COMPONENTS, _SAMPLE, _SIDE = 40, 600, 32


class Sketches:
    def __init__(self, images: Squares, device: torch.device, seed: int) -> None:
        self._device = device
        rng = np.random.default_rng(seed)
        sample = torch.cat(
            [resized(self._varied(images, 50, rng), _SIDE).flatten(1) for _ in range(_SAMPLE // 50)]
        ).cpu()
        _, spread, axes = torch.linalg.svd(sample - sample.mean(0), full_matrices=False)
        self._mean = sample.mean(0).to(device)
        self._whiten = (axes.T * len(sample) ** 0.5 / spread.clamp_min(1e-3))[:, :_COMPONENTS].to(device)

    def draw(self, pool: Squares, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Latents, and the images to draw from them."""
        images, latents = self._varied(pool, count, rng), torch.randn(count, LATENT, device=self._device)
        latents[:, :_COMPONENTS] = (resized(images, _SIDE).flatten(1) - self._mean) @ self._whiten
        return latents, images

    def _varied(self, pool: Squares, count: int, rng: np.random.Generator) -> Tensor:
        images = to_tensor(pool[rng.integers(len(pool), size=count)], self._device)
        return deform(images, 0.6 * control_points(rng.integers(2**62, size=count).tolist()))
