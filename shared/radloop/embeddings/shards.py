import hashlib
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from radloop.objects.store import ObjectStore

SHARD_ROWS = 512
PLACE = np.dtype([("shard", "V16"), ("row", "i4")])
Places = NDArray[np.void]  # with the fields of PLACE


def space_of(encoder: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(encoder, sort_keys=True).encode()).hexdigest()[:16]


def save_shard(objects: ObjectStore, space: str, vectors: NDArray[np.float16]) -> UUID:
    shard = uuid4()
    objects.put(shard_key(space, shard), save({"vectors": vectors}))
    return shard


def keep_only(objects: ObjectStore, space: str, shard: UUID, rows: list[int]) -> None:
    """Blank the others."""
    old = load(objects.get(shard_key(space, shard)))["vectors"]
    vectors = np.zeros_like(old)
    vectors[rows] = old[rows]
    objects.put(shard_key(space, shard), save({"vectors": vectors}))


def by_shard(
    objects: ObjectStore, space: str, places: Places
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float16]]]:
    """Indices into `places` and their vectors, a shard at a time, so that memory stays bounded."""
    order = np.argsort(places["shard"].view("S16"))
    shards = places["shard"][order]
    for here in np.split(order, np.flatnonzero(shards[1:] != shards[:-1]) + 1) if len(order) else ():
        shard = UUID(bytes=places["shard"][here[0]].tobytes())
        yield here, _load(objects, shard_key(space, shard))[places["row"][here]]


def load_vectors(objects: ObjectStore, space: str, places: Places, width: int) -> NDArray[np.float16]:
    """(len(places), width), in the order of `places`."""
    vectors = np.empty((len(places), width), np.float16)
    for indices, part in by_shard(objects, space, places):
        vectors[indices] = part
    return vectors


def shard_key(space: str, shard: UUID) -> str:
    return f"embeddings/{space}/{shard.hex}.safetensors"


@lru_cache(maxsize=256)  # a row that is in use never changes
def _load(objects: ObjectStore, key: str) -> NDArray[np.float16]:
    return load(objects.get(key))["vectors"]
