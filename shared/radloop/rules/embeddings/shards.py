import hashlib
import json
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from radloop.errors import Damaged
from radloop.platform.objects.reading import read_object
from radloop.platform.objects.store import ObjectStore

SHARD_ROWS = 512
NO_CHECKSUM = -1
PLACE = np.dtype([("shard", "V16"), ("row", "i4"), ("checksum", "i8")])
Places = NDArray[np.void]  # with the fields of PLACE
Vectors = NDArray[np.float16]


def space_of(encoder: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(encoder, sort_keys=True).encode()).hexdigest()[:16]


def checksum_of(vector: Vectors) -> int:
    return zlib.crc32(np.ascontiguousarray(vector).data)


def save_shard(objects: ObjectStore, space: str, vectors: Vectors) -> UUID:
    shard = uuid4()
    objects.put(shard_key(space, shard), save({"vectors": vectors}))
    return shard


def keep_only(objects: ObjectStore, space: str, shard: UUID, rows: list[int]) -> None:
    """Blank the others. One that is damaged may still hold them, and is deleted."""
    key = shard_key(space, shard)

    def blanked(data: bytes) -> Vectors:
        old = load(data)["vectors"]
        vectors = np.zeros_like(old)
        vectors[rows] = old[rows]
        return vectors

    try:
        objects.put(key, save({"vectors": read_object(objects, key, blanked)}))
    except Damaged:
        objects.delete(key)


def by_shard(objects: ObjectStore, space: str, places: Places) -> Iterator[tuple[NDArray[np.intp], Vectors]]:
    """Indices into `places` and their vectors, a shard at a time, so that memory stays bounded."""
    order = np.argsort(places["shard"].view("S16"))
    shards = places["shard"][order]
    for here in np.split(order, np.flatnonzero(shards[1:] != shards[:-1]) + 1) if len(order) else ():
        key = shard_key(space, UUID(bytes=places["shard"][here[0]].tobytes()))
        yield here, checked_rows(key, _cached_shard(objects, key), places[here])


def load_vectors(objects: ObjectStore, space: str, places: Places, width: int) -> Vectors:
    """(len(places), width), in the order of `places`."""
    vectors = np.empty((len(places), width), np.float16)
    for indices, part in by_shard(objects, space, places):
        vectors[indices] = part
    return vectors


def load_shard(objects: ObjectStore, key: str) -> Vectors:
    return read_object(objects, key, lambda data: load(data)["vectors"])


def checked_rows(key: str, shard: Vectors, places: Places) -> Vectors:
    if shard.ndim == 2 and places["row"].max(initial=-1) < len(shard):
        vectors: Vectors = shard[places["row"]]
        pairs = zip(vectors, places["checksum"].tolist(), strict=True)
        if all(checksum in (NO_CHECKSUM, checksum_of(vector)) for vector, checksum in pairs):
            return vectors
    _cached_shard.cache_clear()
    raise Damaged(f"The stored object {key} is damaged.")


def shard_key(space: str, shard: UUID) -> str:
    return f"embeddings/{space}/{shard.hex}.safetensors"


_cached_shard = lru_cache(maxsize=256)(load_shard)  # a row that is in use never changes
