"""What the model in service makes of each image, as of the last cycle. Test images are never scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from radloop.errors import NotFound
from radloop.objects.store import ObjectStore
from radloop.projects.orm import Project

UNCERTAINTY = "uncertainty"


@dataclass(frozen=True)
class ImageScores:
    rows: dict[bytes, int]
    columns: dict[str, NDArray[np.float32]]  # by finding key, and UNCERTAINTY

    def of(self, image_ids: Sequence[UUID], column: str) -> NDArray[np.float32]:
        """NaN where there is no score."""
        values = self.columns.get(column, np.full(len(self.rows), np.nan, np.float32))
        return np.append(values, np.float32(np.nan))[[self.rows.get(each.bytes, -1) for each in image_ids]]


def save_scores(
    objects: ObjectStore, image_ids: Sequence[UUID], columns: dict[str, NDArray[np.float32]]
) -> str:
    key, ids = (
        f"scores/{uuid4().hex}.safetensors",
        np.frombuffer(b"".join(each.bytes for each in image_ids), np.uint8),
    )
    objects.put(
        key, save({"ids": ids} | {name: np.ascontiguousarray(column) for name, column in columns.items()})
    )
    return key


def load_scores(objects: ObjectStore, project: Project) -> ImageScores:
    try:
        return _load(objects, project.scores_key) if project.scores_key else ImageScores({}, {})
    except NotFound:  # a cycle replaced them a moment ago
        return ImageScores({}, {})


@lru_cache(maxsize=4)
def _load(objects: ObjectStore, key: str) -> ImageScores:
    columns = load(objects.get(key))
    ids = columns.pop("ids").tobytes()
    return ImageScores({ids[at : at + 16]: at // 16 for at in range(0, len(ids), 16)}, columns)
