"""A backbone's output for each image, kept in the user's cache folder between runs."""

import hashlib
from collections.abc import Callable, Sequence
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from radloop.files import write_durably
from radloop_worker.jobs.encoding import features_of
from radloop_worker.learning.arrays import Grey
from radloop_worker.learning.backbone import Backbone


def batched(backbone: Backbone, *, averaged: bool) -> Callable[[Sequence[Grey]], NDArray[np.float16]]:
    """For images that will not be met again."""
    compute = backbone.averages if averaged else backbone.cells
    size = backbone.batch_size
    return lambda images: np.concatenate(
        [compute(images[at : at + size]) for at in range(0, len(images), size)]
    )


def cached_features(
    backbone: Backbone,
    previews: Sequence[bytes],
    *,
    averaged: bool,
    advance: Callable[[int], None],
    field: int | None = None,
) -> NDArray[np.float16]:
    """With a `field`, the previews are prepared volumes."""
    compute = backbone.averages if averaged else backbone.cells
    folder = (
        user_cache_path("radloop")
        / f"{backbone.checksum()[:16]}-{backbone.pixels}-{compute.__name__}{f'-{field}' if field else ''}"
    )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    paths = [folder / f"{hashlib.sha256(preview).hexdigest()[:32]}.npy" for preview in previews]
    missing = [at for at, path in enumerate(paths) if not path.exists()]
    advance(len(paths) - len(missing))
    for start in range(0, len(missing), backbone.batch_size):
        batch = missing[start : start + backbone.batch_size]
        computed = features_of([previews[at] for at in batch], field, compute)
        for at, features in zip(batch, computed, strict=True):
            np.save(file := BytesIO(), features)
            write_durably(paths[at], file.getvalue())
        advance(len(batch))
    return np.stack([np.load(path) for path in paths])
