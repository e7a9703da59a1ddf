"""What the model in service makes of each image, as of the last cycle. Test images are never scored."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import PurePosixPath
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from radloop.errors import Damaged
from radloop.platform.objects.reading import read_object
from radloop.platform.objects.store import ObjectStore
from radloop.tables.projects import Project

UNCERTAINTY = "uncertainty"


@dataclass(frozen=True)
class ImageScores:
    ids: NDArray[np.bytes_]  # sorted
    columns: dict[str, NDArray[np.float32]]  # by finding key, and UNCERTAINTY

    def of(self, image_ids: Sequence[UUID], column: str) -> NDArray[np.float32]:
        """NaN where there is no score."""
        if column not in self.columns or not len(self.ids):
            return np.full(len(image_ids), np.nan, np.float32)
        wanted = np.array([each.bytes for each in image_ids], "S16")
        rows = np.searchsorted(self.ids, wanted).clip(max=len(self.ids) - 1)
        return np.where(self.ids[rows] == wanted, self.columns[column][rows], np.float32(np.nan))

    def best_first(self, column: str) -> Iterator[UUID]:
        for row in np.argsort(-self.columns.get(column, np.zeros(0)), kind="stable"):
            yield UUID(bytes=self.ids[row : row + 1].tobytes())


_NONE = ImageScores(np.zeros(0, "S16"), {})


def save_scores(
    objects: ObjectStore, image_ids: NDArray[np.void], columns: dict[str, NDArray[np.float32]]
) -> str:
    arrays = {name: np.ascontiguousarray(column) for name, column in columns.items()}
    data = save({"ids": image_ids.view(np.uint8)} | arrays)
    key = f"scores/{uuid4().hex}-{zlib.crc32(data)}.safetensors"
    objects.put(key, data)
    return key


def load_scores(objects: ObjectStore, project: Project) -> ImageScores:
    try:
        return _cached(objects, project.learning.scores_key) if project.learning.scores_key else _NONE
    except Damaged:  # or a cycle replaced them a moment ago. The next one writes new ones
        return _NONE


def read_scores(objects: ObjectStore, key: str) -> ImageScores:
    return read_object(objects, key, partial(_parse, checksum=PurePosixPath(key).stem.partition("-")[2]))


_cached = lru_cache(maxsize=4)(read_scores)


def _parse(data: bytes, checksum: str) -> ImageScores:
    if checksum and int(checksum) != zlib.crc32(data):
        raise ValueError("The scores do not match their checksum.")
    columns = load(data)
    ids = columns.pop("ids").view("S16")
    order = np.argsort(ids)
    return ImageScores(ids[order], {name: column[order] for name, column in columns.items()})
