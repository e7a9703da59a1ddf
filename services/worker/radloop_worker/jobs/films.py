"""A project's images as learning sees them: previews, with drawings painted out if it says so, or prepared volumes."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import UUID

import numpy as np
from sqlalchemy import select

from radloop.errors import Conflict, NotFound
from radloop.imaging.ct.preparation import Prepared
from radloop.imaging.radiograph.picture import decode_png
from radloop.platform.database.engine import chunks
from radloop.rules.images.storage import load_model_input
from radloop.rules.jobs.attempt import Attempt
from radloop.schemas.imaging import Drawings
from radloop.tables.images import Image
from radloop.tables.projects import Project
from radloop.workflows.curation.repair import repairing
from radloop_worker.learning.arrays import Grey
from radloop_worker.learning.backbone import square
from radloop_worker.learning.generators.pixels import Squares


class RestartJob(Exception):
    """Data that the job relied on was damaged, and is now out of play. The job starts again without it."""


def readable_previews(attempt: Attempt, image_ids: Sequence[UUID], remove: Drawings) -> list[bytes | None]:
    """A lost one is rebuilt. None where that cannot be done, or the image has just been discarded."""
    backend = attempt.backend
    with backend.database.read() as db:
        images = {
            image.id: image
            for chunk in chunks(image_ids)
            for image in db.scalars(select(Image).where(Image.id.in_(chunk)))
        }

    def load(image_id: UUID) -> bytes | None:
        try:
            return repairing(backend, images[image_id], partial(load_model_input, remove=remove))
        except (NotFound, Conflict):
            return None

    with ThreadPoolExecutor(4) as fetchers:
        return list(fetchers.map(load, image_ids))


def load_previews(attempt: Attempt, image_ids: Sequence[UUID], remove: Drawings) -> list[bytes]:
    previews = [each for each in readable_previews(attempt, image_ids, remove) if each is not None]
    if len(previews) < len(image_ids):
        raise RestartJob
    return previews


def load_film(attempt: Attempt, project: Project, image_id: UUID) -> Grey:
    return decode_png(load_previews(attempt, [image_id], project.settings.remove_drawings)[0])


def load_squares(
    attempt: Attempt,
    project: Project,
    image_ids: Sequence[UUID],
    side: int,
    shape: Callable[[Grey, int], Grey] = square,
) -> Squares:
    images = scratch_array(len(image_ids), side, side)
    for start in range(0, len(image_ids), 200):
        attempt.report(attempt.progress, f"Loading images: {start:,} of {len(image_ids):,}")
        previews = load_previews(attempt, image_ids[start : start + 200], project.settings.remove_drawings)
        images[start : start + 200] = [shape(decode_png(preview), side) for preview in previews]
    return images


def each_volume(attempt: Attempt, image_ids: Sequence[UUID]) -> Iterator[Prepared]:
    for start in range(0, len(image_ids), 8):
        attempt.report(attempt.progress, f"Loading volumes: {start:,} of {len(image_ids):,}")
        yield from map(
            Prepared.from_bytes, load_previews(attempt, image_ids[start : start + 8], Drawings.OFF)
        )


def scratch_array(*shape: int) -> np.typing.NDArray[np.uint8]:
    """In a nameless file, since a large project's would not fit in memory. It goes when the array does."""
    if not all(shape):
        return np.zeros(shape, np.uint8)
    with tempfile.TemporaryFile() as scratch:
        return np.asarray(np.memmap(scratch, np.uint8, "w+", shape=shape))  # type: ignore[call-overload,unused-ignore]
