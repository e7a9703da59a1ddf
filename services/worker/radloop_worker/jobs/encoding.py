"""A project's encoders: made, stored, kept warm, and shared between jobs with predictions going first."""

import copy
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import torch
from safetensors.numpy import load, save

from radloop.backend import Backend
from radloop.errors import Conflict, Invalid
from radloop.imaging.ct.preparation import Prepared
from radloop.imaging.radiograph.picture import decode_png
from radloop.platform.database.engine import chunks
from radloop.rules.embeddings.shards import space_of
from radloop.rules.models import registry
from radloop_worker.jobs.device_lock import device_lock
from radloop_worker.learning.arrays import Grey, Vectors
from radloop_worker.learning.backbone import Backbone, Cells
from radloop_worker.learning.checkpoints import strip_prefix
from radloop_worker.learning.device import choose_device, is_out_of_memory
from radloop_worker.learning.encoder import Encoder
from radloop_worker.learning.projection import Projection
from radloop_worker.learning.volumes.framing import SLABS, cube, field_of, slabs
from radloop_worker.learning.volumes.networks import Ensemble, Layout

_loading = threading.RLock()
_PREPROCESSING = "The first view in 8-bit grey, at most 512 pixels a side, stretched to a square."
_PREPARED = "The volume as `radloop.imaging.ct.preparation.prepare` leaves it, then"


@dataclass(frozen=True)
class StoredEncoder:
    """`description` is everything that decides an image's vector. Vectors compare only within one `space`."""

    description: dict[str, Any]
    encoder: Encoder | Ensemble
    tuned_on: frozenset[UUID]

    @cached_property
    def space(self) -> str:
        return space_of(self.description)

    @property
    def width(self) -> int:
        if isinstance(self.encoder, Ensemble):
            return self.encoder.layout.outputs * len(self.encoder.networks)
        return self.encoder.projection.width

    def embed(self, inputs: Sequence[bytes], *, urgent: bool = False) -> Vectors:
        """Of previews, or of prepared volumes. An ensemble's vector is its networks' logits."""
        encoder = self.encoder
        field = self.description.get("field")
        if sees_only_lungs(self.description):
            inputs = [Prepared.from_bytes(each).lungs_only().to_bytes() for each in inputs]
        if isinstance(encoder, Encoder):
            parts = (_cells(encoder.backbone, field, some, urgent) for some in chunks(inputs, 64))
            return np.concatenate([encoder.projection.project(each) for each in parts])
        rows = []
        for each in inputs:
            voxels = cube(Prepared.from_bytes(each).values, encoder.layout.field, encoder.layout.sides[0])
            with device_lock.take(urgent=urgent):
                rows.append(encoder.logits(voxels))
        return np.stack(rows)


def sees_only_lungs(description: dict[str, Any]) -> bool:
    """A stored CT encoder that names no region was fitted to the lungs alone, and must go on getting just those."""
    return ("field" in description or "layout" in description) and "region" not in description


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
    *,
    volumes: bool = False,
) -> StoredEncoder:
    """Fit a projection to the previews in `sample`, and store it; with the weights too, if they are `tuned`."""
    backbone, checksum = (tuned, None) if tuned else pretrained(backend, name, pixels)
    field = field_of(Prepared.from_bytes(each).values.shape for each in sample) if volumes else None
    projection = Projection.fit(_cells(backbone, field, sample, False))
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
    if field:
        framing = f"`radloop_worker.learning.volumes.framing.slabs(values, {field})`: up to {SLABS} squares."
        description |= {"field": field, "region": "chest", "preprocessing": f"{_PREPARED} {framing}"}
    description["sha256"] = registry.save_file(backend.objects, save(arrays))
    return StoredEncoder(description, Encoder(backbone, projection), frozenset(tuned_on))


def store_ensemble(backend: Backend, ensemble: Ensemble, preset: str) -> StoredEncoder:
    layout = ensemble.layout
    weights = {key: value.cpu().contiguous().numpy() for key, value in ensemble.state_dict().items()}
    framing = f"`radloop_worker.learning.volumes.framing.cube(values, {layout.field}, {layout.sides[0]})`."
    description = {
        "name": "3D ensemble",
        "preset": preset,
        "pixels": layout.sides[0],
        "fine_tuned": True,
        "layout": asdict(layout),
        "region": "chest",
        "preprocessing": f"{_PREPARED} {framing}",
        "sha256": registry.save_file(backend.objects, save(weights)),
    }
    return open_encoder(backend, description)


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
    arrays = load(registry.load_file(backend.objects, description["sha256"]))
    if "layout" in description:
        ensemble = Ensemble(Layout(**description["layout"]))
        ensemble.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})
        return StoredEncoder(description, ensemble.to(choose_device(backend.settings.device)), frozenset())
    backbone, checksum = pretrained(backend, description["name"], description["pixels"])

    if description["fine_tuned"]:
        backbone = copy.deepcopy(backbone)
        backbone.load_state_dict(
            {key: torch.tensor(array) for key, array in strip_prefix("backbone", arrays).items()}
        )
    elif checksum != description["weights_sha256"]:
        raise Conflict(
            f"The weights of {description['name']} on this worker are not those that the model was fitted with. "
            "The next cycle refits it."
        )
    tuned_on = frozenset(UUID(bytes=row.tobytes()) for row in arrays.get("tuned_on", []))
    return StoredEncoder(
        description, Encoder(backbone, Projection(strip_prefix("projection", arrays))), tuned_on
    )


def _cells(backbone: Backbone, field: int | None, inputs: Sequence[bytes], urgent: bool) -> Cells:
    return features_of(inputs, field, lambda images: _embed_in_batches(backbone, images, urgent))


def features_of(
    inputs: Sequence[bytes], field: int | None, compute: Callable[[Sequence[Grey]], Cells]
) -> Cells:
    """Of previews; or with a `field`, of prepared volumes, each as the largest values over its slabs."""
    if field is None:
        return compute([decode_png(each) for each in inputs])
    return np.stack([compute(slabs(Prepared.from_bytes(each).values, field)).max(0) for each in inputs])


def _embed_in_batches(backbone: Backbone, images: Sequence[Grey], urgent: bool) -> Cells:
    """A GPU that training also uses may have no room for a whole batch."""
    parts = []
    size = backbone.batch_size
    while len(images):
        try:
            with device_lock.take(urgent=urgent):
                parts.append(backbone.cells(images[:size]))
            images = images[size:]
        except RuntimeError as error:
            if size == 1 or not is_out_of_memory(error):
                raise
            size //= 2
    return np.concatenate(parts)
