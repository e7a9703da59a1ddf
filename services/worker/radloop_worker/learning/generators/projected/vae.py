"""The query: a small VAE of the real images, and the generated ones whose codes point the same way."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from radloop_worker.learning.arrays import Floats, Ids
from radloop_worker.learning.generators.pixels import Squares, resized, to_tensor

CODE = 128
SIDE = 64
BATCH = 16
_WIDTHS = (1, 16, 32, 64, 64)
# Each real image may draw this many times its even part, so that a few cannot take all the places.
_MOST_FOR_ONE = 2


class Vae(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        steps = list(itertools.pairwise(_WIDTHS))
        down = [each for a, b in steps for each in (nn.Conv2d(a, b, 4, 2, 1), nn.GroupNorm(4, b), nn.SiLU())]
        up = [
            each
            for b, a in steps[::-1]
            for each in (nn.GroupNorm(4, a), nn.SiLU(), nn.ConvTranspose2d(a, b, 4, 2, 1))
        ]
        self.encoder = nn.Sequential(*down, nn.Flatten(), nn.Linear(16 * _WIDTHS[-1], 2 * CODE))
        self.decoder = nn.Sequential(nn.Linear(CODE, 16 * _WIDTHS[-1]), nn.Unflatten(1, (-1, 4, 4)), *up)

    def loss(self, images: Tensor) -> Tensor:
        """The negative evidence lower bound, for each pixel."""
        images = resized(images, SIDE)
        mean, log_variance = self.encoder(images).chunk(2, 1)
        drawn = self.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        return 10 * functional.mse_loss(drawn, images) + divergence(mean, log_variance) / SIDE**2

    @torch.no_grad()
    def means(self, images: Squares) -> Floats:
        device = next(self.parameters()).device
        parts = (resized(to_tensor(images[at : at + 64], device), SIDE) for at in range(0, len(images), 64))
        return torch.cat([self.encoder(each)[:, :CODE] for each in parts]).cpu().numpy()


def divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """From the standard normal."""
    return (mean.square() + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2


def cosines(generated: Floats, real: Floats) -> Floats:
    ours, theirs = (
        each / np.linalg.norm(each, axis=1, keepdims=True).clip(1e-9) for each in (generated, real)
    )
    products: Floats = ours @ theirs.T
    return products


def query(generated: Floats, real: Floats, count: int) -> tuple[Ids, Ids]:
    """The `count` generated codes with the highest cosine to their nearest real one, and that one's index."""
    alike = cosines(generated, real)
    nearest = alike.argmax(1)
    room = np.full(len(real), math.ceil(_MOST_FOR_ONE * count / len(real)))
    kept = []
    for index in np.argsort(-alike.max(1), kind="stable"):
        room[nearest[index]] -= 1
        if room[nearest[index]] >= 0:
            kept.append(index)
    chosen = np.array(kept[:count], np.int64)
    return chosen, nearest[chosen]
