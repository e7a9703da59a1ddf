"""From a backbone's cells to a short vector, typically of length 1. Fitted once, without labels, then frozen."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from radloop_worker.learning.arrays import Vectors
from radloop_worker.learning.backbone import GRID, Cells

WIDTH = 1024
SAMPLE = 128  # images to fit on; more changes nothing that can be measured
# What is assumed about place: neighbouring cells are alike, so to a lesser degree are mirrored
# ones, and the edge of a film matters less than its middle.
_REACH = 0.7
_MIRROR = 0.5
_EDGE = 0.5


class Projection(nn.Module):
    """Standardise; PCA over channels, and smooth spatial patterns over the grid; keep the pairs that vary most."""

    mean: Tensor  # (channels, cells)
    channels: Tensor  # (channels, principal components)
    places: Tensor  # (cells, patterns)
    kept: Tensor  # (WIDTH,)

    def __init__(self, arrays: dict[str, NDArray[Any]]) -> None:
        super().__init__()
        self.arrays = arrays
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array))

    @classmethod
    def fit(cls, sample: Cells) -> "Projection":
        cells = torch.from_numpy(sample).float()
        mean = cells.mean(0) if len(cells) > 1 else cells.mean((0, 2))[:, None].expand_as(cells[0])
        scale = 1 / (cells - mean).square().mean((0, 2)).sqrt().clamp_min(1e-2)
        rows = ((cells - mean) * scale[:, None]).transpose(1, 2).flatten(0, 1)
        channels = scale[:, None] * torch.linalg.eigh((rows.T @ rows).double())[1].flip(1).float()
        places = _patterns()
        spread = (channels.T @ (cells - mean) @ places).square().mean(0).flatten()
        kept = spread.argsort(descending=True, stable=True)[:WIDTH]
        channels = channels[:, : int(kept.max()) // GRID**2 + 1] / spread[kept].sum().sqrt().clamp_min(1.0)
        tensors = {"mean": mean, "channels": channels, "places": places, "kept": kept}
        return cls({name: tensor.contiguous().numpy() for name, tensor in tensors.items()})

    @property
    def width(self) -> int:
        return len(self.kept)

    def forward(self, cells: Tensor) -> Tensor:
        turned = (((cells - self.mean) @ self.places).transpose(1, 2) @ self.channels).transpose(1, 2)
        return turned.flatten(1)[:, self.kept]

    def project(self, cells: Cells) -> Vectors:
        parts = [self(torch.from_numpy(cells[at : at + 256]).float()) for at in range(0, len(cells), 256)]
        return torch.cat(parts).half().numpy()


def _patterns() -> Tensor:
    """(cells, patterns): the square root of the prior covariance between cells."""
    line = torch.arange(GRID) - (GRID - 1) / 2
    y, x = (axis.flatten() for axis in torch.meshgrid(line, line, indexing="ij"))

    def alike(a: Tensor, b: Tensor) -> Tensor:
        return torch.exp(-((a[:, None] - b) ** 2) / (2 * _REACH**2))

    weight = _EDGE ** ((x**2 + y**2) / 2)
    values, vectors = torch.linalg.eigh(
        weight[:, None] * weight * alike(y, y) * (alike(x, x) + _MIRROR * alike(x, -x))
    )
    patterns: Tensor = vectors * values.clamp_min(0).sqrt()
    return patterns
