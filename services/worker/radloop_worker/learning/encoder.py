"""A frozen, pretrained network that turns an image into a vector which keeps where things are."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from radloop_worker.learning.arrays import Grey, Vectors
from radloop_worker.learning.device import fast_dtype
from radloop_worker.learning.errors import LearningError

GRID = 4
WIDTH_PER_CELL = 128


@dataclass(frozen=True)
class EncoderSpec:
    name: str
    pixels: int


class Encoder:
    """Features from two depths, averaged over a 4 x 4 grid; each cell is then projected at random."""

    width = GRID * GRID * WIDTH_PER_CELL

    def __init__(self, spec: EncoderSpec, device: torch.device) -> None:
        self.spec, self._device = spec, device
        self.batch_size = 8 if device.type == "cpu" else 64
        network: Any = _load_network(spec)
        stages = len(network.feature_info)
        self._stages = sorted({round(2 * stages / 3) - 1, stages - 1})
        # Everything that decides an image's vector. Vectors are comparable only within one `space`.
        self.description = asdict(spec) | {
            "weights_sha256": _checksum(network),
            "preprocessing": "first view in 8 bits, stretched to a square",
            "stages": self._stages,
            "grid": GRID,
            "width": self.width,
        }
        self.space = hashlib.sha256(json.dumps(self.description, sort_keys=True).encode()).hexdigest()[:16]
        self._mean, self._std = (
            torch.tensor(network.pretrained_cfg[name], device=device).view(1, -1, 1, 1)
            for name in ("mean", "std")
        )
        self._dtype = fast_dtype(device)
        self._network = network.eval().to(device)
        self._projection = _projection(self._cells([np.zeros((1, 1), np.uint8)]).shape[1]).to(device)

    def embed(self, images: Sequence[Grey]) -> Vectors:
        projected = torch.einsum("ncs,scd->nsd", self._cells(images), self._projection)
        return projected.flatten(1).half().cpu().numpy()

    @torch.no_grad()
    def _cells(self, images: Sequence[Grey]) -> Tensor:
        """(images, channels, cells)"""
        squares = torch.from_numpy(np.stack([_square(image, self.spec.pixels) for image in images]))
        batch = (squares.to(self._device)[:, None] / 255 - self._mean) / self._std
        with torch.autocast(self._device.type, self._dtype, enabled=self._dtype is not torch.float32):
            maps = self._network.forward_intermediates(
                batch, indices=self._stages, norm=True, intermediates_only=True
            )
        # On the CPU because MPS cannot pool a map whose side is not a multiple of the grid's.
        where = "cpu" if self._device.type == "mps" else self._device
        cells = [functional.adaptive_avg_pool2d(each.to(where).float(), GRID) for each in maps]
        return torch.cat(cells, 1).flatten(2).to(self._device)


def _square(image: Grey, side: int) -> np.typing.NDArray[Any]:
    shrinking = max(image.shape) > side
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)


def _load_network(spec: EncoderSpec) -> nn.Module:
    try:
        config = timm.get_pretrained_cfg(spec.name) if timm.is_model(spec.name) else None
    except RuntimeError:  # a known architecture with an unknown tag
        config = None
    if config is None:
        raise LearningError(
            f"timm has no pretrained model named {spec.name!r}. Change the project's encoder."
        )
    size: dict[str, Any] = {"img_size": spec.pixels} if config.fixed_input_size else {}
    try:
        network = timm.create_model(spec.name, pretrained=True, num_classes=0, **size)
    except Exception as error:  # never carry on with random weights
        raise LearningError(
            f"The weights of {spec.name} could not be loaded ({type(error).__name__}). The worker needs to reach "
            "huggingface.co once, or a copy of the Hugging Face cache in HF_HOME."
        ) from error
    if not hasattr(network, "forward_intermediates"):
        raise LearningError(f"{spec.name} does not give feature maps. Choose another encoder.")
    return network


def _checksum(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in network.state_dict().items():
        if "pos_embed" not in name:  # resampled on loading, with rounding that differs between processors
            digest.update(tensor.contiguous().numpy().tobytes())
    return digest.hexdigest()


def _projection(channels: int) -> Tensor:
    """(cells, channels, width) of random signs, from a hash so that no library version can change them."""
    shape = (GRID * GRID, channels, WIDTH_PER_CELL)
    bits = np.unpackbits(
        np.frombuffer(hashlib.shake_256(b"radloop").digest(int(np.prod(shape)) // 8), np.uint8)
    )
    return (torch.from_numpy(bits).view(shape).float() * 2 - 1) / math.sqrt(channels)
