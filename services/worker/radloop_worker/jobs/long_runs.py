"""What every training recipe needs: a preset, a checkpoint to go on from, and word of how long it will take."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from uuid import UUID

import torch
from safetensors.torch import load, save
from sqlalchemy import select
from torch import Tensor

from radloop.errors import NotFound, StoreUnavailable
from radloop.platform.database.engine import chunks, is_outage
from radloop.rules.jobs.attempt import Attempt, Superseded
from radloop.schemas.cycles import SizePreset
from radloop.schemas.jobs import ACTIVE
from radloop.tables.images import Image, is_usable
from radloop.tables.jobs import Job, checkpoint_prefix
from radloop.tables.projects import Project
from radloop_worker.jobs.datasets import LabelledImages
from radloop_worker.learning.checkpoints import State, add_prefix, strip_prefix
from radloop_worker.learning.device import is_out_of_memory
from radloop_worker.learning.training import Training

logger = logging.getLogger(__name__)
_SECONDS_BETWEEN_REPORTS = 1


def chosen_preset(attempt: Attempt) -> SizePreset:
    return SizePreset(attempt.job.params["preset"] or ("gpu" if attempt.job.needs_gpu else "cpu"))


def smaller(attempt: Attempt, batch: int) -> int:
    """After each time that the job ran out of memory. Batch statistics need two."""
    return max(batch >> attempt.job.halvings, 2)


def pack_ids(image_ids: Sequence[UUID]) -> Tensor:
    return torch.tensor([list(each.bytes) for each in image_ids], dtype=torch.uint8).reshape(-1, 16)


def pack_labels(images: LabelledImages) -> State:
    return {
        "ids": pack_ids(images.image_ids),
        "labels": torch.tensor(images.labels),
        "patients": torch.tensor(images.patients),
    }


def unpack_ids(packed: Tensor) -> list[UUID]:
    return [UUID(bytes=row.tobytes()) for row in packed.numpy()]


class ProgressReporter:
    """Reports at most once a second, with the time left at the pace of this attempt."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._reported_at = 0.0
        self.seconds_left: int | None = None
        self._start: tuple[float, float] | None = None

    def report(self, progress: float, stage: str) -> None:
        now = time.monotonic()
        since, then = self._start = self._start or (now, progress)
        if now - self._reported_at > _SECONDS_BETWEEN_REPORTS:
            if progress > then:
                self.seconds_left = round((now - since) * (1 - progress) / (progress - then))
            self._attempt.report(progress, stage, self.seconds_left)
            self._reported_at = now


class Checkpoint:
    """`data` is what is trained on, with images under names that end in "ids". A resumed run keeps to its own."""

    def __init__(self, attempt: Attempt, project: Project, key: str, data: State) -> None:
        self._attempt = attempt
        self._objects = attempt.backend.objects
        self._key = key
        self._saved_at = time.monotonic()
        self.data = data
        self.state = State()
        with suppress(NotFound):
            stored = load(self._objects.get(key))
            began_with = strip_prefix("data", stored)
            ids = {
                each for name in began_with if name.endswith("ids") for each in unpack_ids(began_with[name])
            }
            with attempt.backend.database.read() as db:
                playing = select(Image.id).where(is_usable(project))
                gone = ids - {
                    each for chunk in chunks(ids) for each in db.scalars(playing.where(Image.id.in_(chunk)))
                }
            if not gone and began_with["findings"].equal(data["findings"]):
                self.data = began_with
                self.state = strip_prefix("state", stored)
                logger.info("Job %d resumes at step %d.", attempt.job.id, self.state["step"])

    def keep(self, state: Callable[[], State], *, now: bool = False) -> None:
        if now or time.monotonic() - self._saved_at > self._attempt.backend.settings.checkpoint_seconds:
            with suppress(StoreUnavailable):  # training needs no store until it ends
                self._objects.put(
                    self._key, save(add_prefix("state", state()) | add_prefix("data", self.data))
                )
                self._attempt.note(deaths=0)
            self._saved_at = time.monotonic()

    def train(
        self,
        training: Training,
        reporter: ProgressReporter,
        progress: Callable[[float], float],
        title: str = "",
    ) -> None:
        """To its end, from wherever an earlier attempt left it."""
        if self.state:
            training.restore(self.state)
        for stage in training.run():
            reporter.report(progress(training.progress), title + stage.name)
            self.keep(training.state)
        self.keep(training.state, now=True)


@contextmanager
def checkpoint(attempt: Attempt, project: Project, data: State, name: str = "") -> Iterator[Checkpoint]:
    """It is kept for the next attempt, if there may be one. What is left behind is swept once the job has ended."""
    key = f"{checkpoint_prefix(project, attempt.job)}{name}.safetensors"
    findings = torch.tensor([finding.id for finding in project.findings])
    try:
        yield Checkpoint(attempt, project, key, data | {"findings": findings})
    except Superseded:
        with attempt.backend.database.read() as db:
            if db.get_one(Job, attempt.job.id).state not in ACTIVE:
                attempt.backend.objects.delete(key)
        raise
    except Exception as error:
        if not (is_outage(error) or is_out_of_memory(error)):
            attempt.backend.objects.delete(key)
        raise
    with suppress(StoreUnavailable):
        attempt.backend.objects.delete(key)
