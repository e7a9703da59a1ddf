"""A network up to the depth where radiographs are told apart best, pooled so as to keep where things are."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from radloop_worker.learning.arrays import Grey
from radloop_worker.learning.device import autocast
from radloop_worker.learning.networks import load_network

GRID = 4
Cells = NDArray[np.float16]  # (images, channels, GRID * GRID)

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
PAPER_NETWORKS = {
    "vgg16": "vgg16.tv_in1k",
    "resnet18": "resnet18.a1_in1k",
    "densenet121": "densenet121.tv_in1k",
}


def default_pixels(device: torch.device) -> int:
    """Twice the side is a little more accurate, and about six times the work."""
    return 448 if device.type == "cuda" else 224


class Backbone(nn.Module):
    """Takes (images, 1, pixels, pixels), from 0 to 255."""

    mean: Tensor
    std: Tensor

    def __init__(self, source: str | Path, pixels: int) -> None:
        super().__init__()
        self.pixels = pixels
        self.network: Any = load_network(source, pixels)
        strides = [stage["reduction"] for stage in self.network.feature_info]
        depth = len(strides)
        # A transformer's last third specialises in photographs, and is left out. A CNN's early stages are too local.
        is_transformer = len(set(strides)) == 1
        self.stages = [depth // 2 - 1, 2 * depth // 3 - 1] if is_transformer else [depth - 2, depth - 1]
        for name in ("mean", "std"):
            self.register_buffer(
                name, 255 * torch.tensor(self.network.pretrained_cfg[name]).view(1, -1, 1, 1)
            )
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.mean.device

    @property
    def batch_size(self) -> int:
        return 8 if self.device.type == "cpu" else 64

    def normalised(self, batch: Tensor) -> Tensor:
        return ((batch - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    def maps(self, batch: Tensor) -> list[Tensor]:
        normalised = self.normalised(batch)
        options = {"norm": True, "stop_early": True, "intermediates_only": True}
        maps: list[Tensor] = self.network.forward_intermediates(normalised, indices=self.stages, **options)
        return maps

    def forward(self, batch: Tensor) -> Tensor:
        """Each channel's largest and smallest value in each cell: a small finding would vanish in a mean."""
        return torch.cat([_grid_max(sign * each) for each in self.maps(batch) for sign in (1, -1)], 1).float()

    @torch.no_grad()
    def cells(self, images: Sequence[Grey]) -> Cells:
        with self.autocast():
            cells: Tensor = self(self.batch(images))
        return cells.half().cpu().numpy()

    @torch.no_grad()
    def averages(self, images: Sequence[Grey]) -> NDArray[np.float16]:
        """The last stage, averaged over the image: what a classifier's last layer usually sees."""
        with self.autocast():
            return self.maps(self.batch(images))[-1].float().mean((2, 3)).half().cpu().numpy()

    def batch(self, images: Sequence[Grey]) -> Tensor:
        squares = np.stack([square(image, self.pixels) for image in images])
        return torch.from_numpy(squares).to(self.device)[:, None].float()

    def autocast(self) -> torch.autocast:
        return autocast(self.device)

    def checksum(self) -> str:
        digest = hashlib.sha256()
        for name, tensor in self.network.state_dict().items():
            if "pos_embed" not in name:  # resampled on loading, with rounding that differs between processors
                digest.update(tensor.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()


def square(image: Grey, side: int) -> Grey:
    """Stretched, not cropped: an apex or a costophrenic angle is where findings hide."""
    method = cv2.INTER_AREA if max(image.shape) > side else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(image, (side, side), interpolation=method), np.uint8)


def _grid_max(features: Tensor) -> Tensor:
    """Adaptive max pooling by slices, which ONNX and MPS take at any size."""
    for axis in (2, 3):
        size = features.shape[axis]
        edges = [(cell * size // GRID, math.ceil((cell + 1) * size / GRID)) for cell in range(GRID)]
        features = torch.stack(
            [features.narrow(axis, start, end - start).amax(axis) for start, end in edges], axis
        )
    return features.flatten(2)
