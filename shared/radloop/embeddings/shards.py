from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from radloop.objects.store import ObjectStore

SHARD_ROWS = 512
Place = tuple[UUID, int]  # shard, row


def save_shard(objects: ObjectStore, space: str, vectors: NDArray[np.float16]) -> UUID:
    shard = uuid4()
    objects.put(_key(space, shard), save({"vectors": vectors}))
    return shard


def by_shard(
    objects: ObjectStore, space: str, places: Sequence[Place]
) -> Iterator[tuple[list[int], NDArray[np.float16]]]:
    """Indices into `places` and their vectors, a shard at a time, so that memory stays bounded."""
    indices = defaultdict(list)
    for index, (shard, _) in enumerate(places):
        indices[shard].append(index)
    for shard, here in indices.items():
        yield here, _load(objects, _key(space, shard))[[places[index][1] for index in here]]


def load_vectors(
    objects: ObjectStore, space: str, places: Sequence[Place], width: int
) -> NDArray[np.float16]:
    """(len(places), width), in the order of `places`."""
    vectors = np.empty((len(places), width), np.float16)
    for indices, part in by_shard(objects, space, places):
        vectors[indices] = part
    return vectors


def _key(space: str, shard: UUID) -> str:
    return f"embeddings/{space}/{shard.hex}.safetensors"


@lru_cache(maxsize=256)  # shards never change
def _load(objects: ObjectStore, key: str) -> NDArray[np.float16]:
    return load(objects.get(key))["vectors"]
