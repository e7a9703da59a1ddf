"""Deformed films, each with a latent that holds its principal components, scaled to look like the generator's noise.

The generator first learns to draw the films from these, and an L1 term then holds it to that. So it knows the anatomy
from the start, and cannot drop a kind of film that the discriminators find easy to catch.
"""

import numpy as np
import torch
from torch import Tensor

from radloop_worker.learning.generators.deformation import deform, random_points
from radloop_worker.learning.generators.pixels import Squares, resized, scaled
from radloop_worker.learning.generators.projected.generator import LATENT

_COMPONENTS = 40
_SAMPLE = 600
_SIDE = 32


class PcaLatents:
    def __init__(self, images: Squares, device: torch.device, seed: int) -> None:
        rng = np.random.default_rng(seed)
        batches = (random_batch(images, 50, rng) for _ in range(_SAMPLE // 50))
        varied = (deform(scaled(films.to(device)), points.to(device)) for films, points in batches)
        sample = torch.cat([resized(each, _SIDE).flatten(1) for each in varied]).cpu()
        _, spread, axes = torch.linalg.svd(sample - sample.mean(0), full_matrices=False)
        self._mean = sample.mean(0).to(device)
        self._whiten = (axes.T * len(sample) ** 0.5 / spread.clamp_min(1e-3))[:, :_COMPONENTS].to(device)

    def __call__(self, films: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """The deformed films, and the latents to draw them from."""
        images = deform(scaled(films), points)
        latents = torch.randn(len(films), LATENT, device=films.device)
        latents[:, :_COMPONENTS] = (resized(images, _SIDE).flatten(1) - self._mean) @ self._whiten
        return images, latents


def random_batch(pool: Squares, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Films at random, and the control points that deform each."""
    return torch.from_numpy(pool[rng.integers(len(pool), size=count)]), 0.6 * random_points(rng, count)
