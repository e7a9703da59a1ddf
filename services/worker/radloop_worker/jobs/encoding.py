"""A project's encoders: made, stored, kept warm, and shared between jobs with predictions going first."""

import copy
import hashlib
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load, save

from radloop.backend import Backend
from radloop.errors import Conflict, Invalid
from radloop.imaging.picture import decode_png
from radloop.models import registry
from radloop_worker.jobs.turns import turns
from radloop_worker.learning.arrays import Grey, Vectors
from radloop_worker.learning.backbone import Backbone
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.encoder import Encoder
from radloop_worker.learning.projection import Projection

_loading = threading.RLock()
_PREPROCESSING = "The first view in 8-bit grey, at most 512 pixels a side, stretched to a square."


@dataclass(frozen=True)
class StoredEncoder:
    """`description` is everything that decides an image's vector. Vectors compare only within one `space`."""

    description: dict[str, Any]
    encoder: Encoder
    tuned_on: frozenset[UUID]

    @cached_property
    def space(self) -> str:
        return space_of(self.description)

    @property
    def width(self) -> int:
        return self.encoder.projection.width

    def embed(self, previews: Sequence[bytes], *, urgent: bool = False) -> Vectors:
        return _in_turns(self.encoder.embed, self.encoder.backbone, previews, urgent)


def space_of(description: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:16]


def pretrained(backend: Backend, name: str, pixels: int) -> tuple[Backbone, str]:
    """A backbone that others share, and its weights' checksum."""
    source: str | Path = name
    if name.startswith("local:"):
        if backend.settings.encoder_dir is None:
            raise Invalid(f"The encoder {name} needs RADLOOP_ENCODER_DIR to be set on the worker.")
        source = backend.settings.encoder_dir / name.removeprefix("local:")
    with _loading:
        return _pretrained(source, pixels, choose_device(backend.settings.device))


def make_encoder(
    backend: Backend,
    name: str,
    pixels: int,
    sample: Sequence[bytes],
    tuned: Backbone | None = None,
    tuned_on: Sequence[UUID] = (),
) -> StoredEncoder:
    """Fit a projection to the previews in `sample`, and store it; with the weights too, if they are `tuned`."""
    backbone, checksum = (tuned, None) if tuned else pretrained(backend, name, pixels)
    projection = Projection.fit(_in_turns(backbone.cells, backbone, sample, False))
    arrays = {f"projection.{key}": array for key, array in projection.arrays.items()}
    if tuned:
        arrays |= {
            f"backbone.{key}": value.cpu().contiguous().numpy() for key, value in tuned.state_dict().items()
        }
        arrays["tuned_on"] = np.frombuffer(b"".join(each.bytes for each in tuned_on), np.uint8).reshape(
            -1, 16
        )
    description = {
        "name": name,
        "pixels": pixels,
        "fine_tuned": tuned is not None,
        "weights_sha256": checksum,
    }
    description |= {"preprocessing": _PREPROCESSING, "projection_images": len(sample)}
    description["sha256"] = registry.save_file(backend.objects, save(arrays))
    return StoredEncoder(description, Encoder(backbone, projection), frozenset(tuned_on))


def open_encoder(backend: Backend, description: dict[str, Any]) -> StoredEncoder:
    with _loading:
        return _open(backend, json.dumps(description, sort_keys=True))


@lru_cache(maxsize=2)
def _pretrained(source: str | Path, pixels: int, device: torch.device) -> tuple[Backbone, str]:
    backbone = Backbone(source, pixels)
    return backbone.to(device), backbone.checksum()


@lru_cache(maxsize=8)
def _open(backend: Backend, described: str) -> StoredEncoder:
    description = json.loads(described)
    backbone, checksum = pretrained(backend, description["name"], description["pixels"])
    arrays = load(registry.load_file(backend.objects, description["sha256"]))

    def part(prefix: str) -> dict[str, NDArray[Any]]:
        return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}

    if description["fine_tuned"]:
        backbone = copy.deepcopy(backbone)
        backbone.load_state_dict({key: torch.tensor(array) for key, array in part("backbone.").items()})
    elif checksum != description["weights_sha256"]:
        raise Conflict(
            f"The weights of {description['name']} on this worker are not those that the model was fitted with. "
            "The next cycle refits it."
        )
    tuned_on = frozenset(UUID(bytes=row.tobytes()) for row in arrays.get("tuned_on", []))
    return StoredEncoder(description, Encoder(backbone, Projection(part("projection."))), tuned_on)


def _in_turns(
    compute: Callable[[Sequence[Grey]], Vectors], backbone: Backbone, previews: Sequence[bytes], urgent: bool
) -> Vectors:
    parts = []
    for start in range(0, len(previews), backbone.batch_size):
        images = [decode_png(preview) for preview in previews[start : start + backbone.batch_size]]
        with turns.take(urgent=urgent):
            parts.append(compute(images))
    return np.concatenate(parts)
