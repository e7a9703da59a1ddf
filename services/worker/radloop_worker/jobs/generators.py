"""Stored generators, of either recipe: reused until they are due for retraining, else trained, measured and kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID, uuid4

import numpy as np
from safetensors.torch import load, save
from sqlalchemy import insert, select, update

from radloop.errors import Conflict, Damaged
from radloop.imaging.radiograph.picture import encode_png
from radloop.platform.database.engine import chunks, is_outage
from radloop.platform.objects.reading import read_object
from radloop.platform.objects.store import ObjectStore
from radloop.rules.images import storage
from radloop.rules.jobs.attempt import Attempt
from radloop.rules.patients.splits import fix_labelled_splits
from radloop.schemas.images import ImageStatus
from radloop.schemas.recipes import Recipe
from radloop.schemas.synthetic import GeneratorReport, GeneratorState
from radloop.tables.images import Image
from radloop.tables.synthetic import Generator, TrainedOn
from radloop_worker.jobs.long_runs import ProgressReporter, chosen_preset
from radloop_worker.learning.arrays import Grey
from radloop_worker.learning.checkpoints import State
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.generators.quality import INCEPTION, LEAST_REFERENCES, FidMetrics
from radloop_worker.learning.training import RETRAIN_GROWTH, Training


@dataclass(frozen=True)
class Measure:
    fid_metrics: FidMetrics
    # Real images that are not in its reference, to say what the best generator could score.
    others: Sequence[Grey]
    split: str


class Generators:
    """As one cycle sees them."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.backend = attempt.backend
        self.reporter = ProgressReporter(attempt)
        with attempt.write() as (db, self.project):
            fix_labelled_splits(db, self.project.id)
        self.recipe = Recipe(attempt.job.params["recipe"])
        self.device = choose_device(self.backend.settings.device)
        self.preset = chosen_preset(attempt)
        self.seed = int(np.random.default_rng([self.project.seed, attempt.job.id]).integers(2**31))
        self.conditions: dict[str, Any] = {
            "findings": [finding.key for finding in self.project.findings],
            "remove_drawings": self.project.settings.remove_drawings,
        }

    def stored(self, subject: str | None, images: int) -> Generator | None:
        """The one in use, unless it is due. `images` is how many a new one would train on."""
        with self.backend.database.read() as db:
            generator = db.scalar(select(Generator).where(*self._in_use(subject)))
        if generator is None or generator.conditions["findings"] != self.conditions["findings"]:
            return None
        job = self.attempt.job
        if generator.cycle_id == job.id:  # by an earlier attempt
            return generator
        fits = generator.preset == self.preset if job.params["preset"] else not generator.preset.is_rough
        outgrown = images >= RETRAIN_GROWTH * generator.training_images
        due = job.params["retrain"] or outgrown or generator.conditions != self.conditions
        return generator if fits and not due and self._is_whole(generator) else None

    def _is_whole(self, generator: Generator) -> bool:
        try:
            load_weights(self.backend.objects, generator)
        except Damaged:
            return False
        return True

    def versions(self, image_ids: Sequence[UUID]) -> dict[UUID, UUID]:
        """The storage id of each that may still be shown. Take it before loading them, and give it to `save`."""
        shown = select(Image.id, Image.storage_id).where(
            Image.status.in_((ImageStatus.READY, ImageStatus.EXCLUDED))
        )
        with self.backend.database.read() as db:
            return {
                image_id: storage_id
                for chunk in chunks(image_ids)
                for image_id, storage_id in db.execute(shown.where(Image.id.in_(chunk)))
            }

    def measure(self, training: Sequence[Grey], validation: Sequence[Grey], side: int, count: int) -> Measure:
        reference = validation
        others = training[:count]
        split = "validation"
        if len(validation) < LEAST_REFERENCES:
            reference = training[: 2 * count : 2]
            others = training[1 : 2 * count : 2]
            split = "training"
        return Measure(FidMetrics(reference, side, self.device, rough=self.preset.is_rough), others, split)

    def save(
        self,
        subject: str | None,
        training: Training,
        weights: State,
        *,
        trained_on: dict[UUID, UUID],
        images: int,
        measure: Measure,
        sheet: Grey,
        report: dict[str, Any],
    ) -> Generator:
        """At once, so that a cycle that is cancelled later does not lose it."""
        fid_metrics = measure.fid_metrics
        report |= {
            "losses": training.curves(),
            "floor": vars(fid_metrics.measure(measure.others)),
            "inception": INCEPTION,
        }
        report |= {
            "reference": measure.split,
            "reference_images": len(fid_metrics.reference),
            "pixels": fid_metrics.side,
        }
        generator = Generator(
            project_id=self.project.id,
            cycle_id=self.attempt.job.id,
            recipe=self.recipe,
            preset=self.preset,
            subject=subject,
            conditions=self.conditions,
            storage_id=uuid4(),
            seed=training.seed,
            training_images=images,
            report=GeneratorReport.model_validate(report).model_dump(mode="json"),
        )
        try:
            self.backend.objects.put(storage.file_key(generator.storage_id), save(weights))
            self.backend.objects.put(storage.preview_key(generator.storage_id), encode_png(sheet))
            with self.attempt.write() as (db, project):
                if self.versions(list(trained_on)) != trained_on:
                    raise Conflict(
                        "An image was held, discarded or blacked out while the generator trained on it, so nothing "
                        "was published. Start the cycle again."
                    )
                db.execute(
                    update(Generator).where(*self._in_use(subject)).values(state=GeneratorState.SUPERSEDED)
                )
                db.add(generator)
                db.flush()
                db.execute(
                    insert(TrainedOn),
                    [{"image_id": each, "generator_id": generator.id} for each in trained_on],
                )
                project.learning.synthetic_unhelpful = False  # a new generator gets a hearing of its own
        except Exception as error:
            if not is_outage(error):  # a commit whose answer was lost may have gone through
                storage.remove(self.backend.objects, generator.storage_id)
            raise
        return generator

    def _in_use(self, subject: str | None) -> tuple[Any, ...]:
        ours = (
            Generator.project_id == self.project.id,
            Generator.recipe == self.recipe,
            Generator.subject == subject,
        )
        return (*ours, Generator.state == GeneratorState.CURRENT)


def load_weights(objects: ObjectStore, generator: Generator) -> State:
    return read_object(objects, storage.file_key(generator.storage_id), load)
