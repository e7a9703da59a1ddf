"""Encoders kept warm, and shared between jobs with predictions going first."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from radloop.backend import Backend
from radloop.errors import Conflict
from radloop.imaging.picture import decode_png
from radloop.models.orm import ModelVersion
from radloop_worker.learning.arrays import Vectors
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.encoder import Encoder, EncoderSpec

_loading = threading.Lock()
_load = lru_cache(maxsize=3)(Encoder)


class _Turns:
    """One batch at a time on the device. An urgent one waits only for the batch that is running."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._busy = False
        self._urgent = 0

    @contextmanager
    def take(self, *, urgent: bool) -> Iterator[None]:
        with self._changed:
            self._urgent += urgent
            self._changed.wait_for(lambda: not self._busy and (urgent or not self._urgent))
            self._urgent -= urgent
            self._busy = True
        try:
            yield
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()


_turns = _Turns()


def warm_encoder(backend: Backend, spec: EncoderSpec) -> Encoder:
    with _loading:
        return _load(spec, choose_device(backend.settings.device))


def encoder_of(backend: Backend, model: ModelVersion) -> Encoder:
    encoder = warm_encoder(backend, EncoderSpec(model.encoder["name"], model.encoder["pixels"]))
    if encoder.space != model.space:
        raise Conflict(
            f"The weights of {encoder.spec.name} on this worker are not those that model "
            f"version {model.version} was fitted with. The next cycle refits it."
        )
    return encoder


def embed_previews(encoder: Encoder, previews: Sequence[bytes], *, urgent: bool = False) -> Vectors:
    parts = []
    for start in range(0, len(previews), encoder.batch_size):
        images = [decode_png(preview) for preview in previews[start : start + encoder.batch_size]]
        with _turns.take(urgent=urgent):
            parts.append(encoder.embed(images))
    return np.concatenate(parts)
