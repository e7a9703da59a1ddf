"""A round of generated images, of either recipe, from the screen to the queue. It is published whole or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import UUID

import numpy as np
from sqlalchemy.orm import Session

from radloop.errors import Conflict
from radloop.imaging.radiograph.picture import encode_png
from radloop.rules.images import storage
from radloop.rules.jobs.attempt import Attempt
from radloop.schemas.cycles import CycleResult, SizePreset
from radloop.schemas.labels import answers_of
from radloop.tables.projects import Project
from radloop.tables.synthetic import Generator, Provenance
from radloop.workflows.synthetic import intake
from radloop_worker.jobs.encoder_choice import wanted_encoder
from radloop_worker.jobs.workspace import Snapshot, Workspace
from radloop_worker.learning.arrays import Grey, Vectors
from radloop_worker.learning.generators.selection import Candidate, Selector


class Round:
    """Its head is fitted afresh, to real images: the one in service may have had synthetic ones."""

    def __init__(self, attempt: Attempt, project: Project, preset: SizePreset) -> None:
        self.attempt = attempt
        self.project = project
        self.preset = preset
        if not (encoder := wanted_encoder(attempt, project)):
            raise Conflict("The project has no training images.")
        self.workspace = Workspace(Snapshot(attempt, project), encoder)
        self.training = self.workspace.snapshot.training
        self.selector = Selector(self.embed, self.workspace.fit().head, enforce=not preset.is_rough)
        self.rng = np.random.default_rng([project.seed, attempt.job.id])
        self.arrivals: list[intake.Arrival] = []

    def embed(self, images: Sequence[Grey]) -> Vectors:
        return self.workspace.encoder.embed([encode_png(image) for image in images])

    def keep(self, generator: Generator, candidates: Sequence[Candidate], sources: Sequence[UUID]) -> None:
        for each in candidates:
            provenance = Provenance(
                generator_id=generator.id,
                source_id=sources[each.source],
                target=answers_of(self.training.findings, each.target.tolist()),
                seed=each.seed,
                informativeness=each.informativeness,
                faults=each.faults,
            )
            objects = self.attempt.backend.objects
            screened = self.selector.enforce
            self.arrivals.append(
                intake.store(objects, self.project, each.image, provenance, screened=screened)
            )

    @contextmanager
    def publishing(self) -> Iterator[tuple[Session, Project, dict[str, Any]]]:
        """The transaction in which the job is to succeed, and what the round came to."""
        with self.attempt.write() as (db, project):
            image_ids = intake.admit(db, project, self.arrivals, self.attempt.job.id)
            summary = {
                "generated": self.selector.generated,
                "faults": self.selector.faults,
                "image_ids": image_ids,
            }
            yield db, project, summary
            self.arrivals = []  # before the commit: one whose answer is lost may have gone through

    def end_cycle(
        self, generators: Sequence[Generator], skipped: Sequence[str], growth: list[Any] | None = None
    ) -> None:
        with self.publishing() as (db, project, summary):
            if growth is not None:
                project.learning.growth = growth
            summary |= {
                "preset": self.preset,
                "generators": [each.id for each in generators],
                "trained": sum(each.cycle_id == self.attempt.job.id for each in generators),
                "kept": len(summary["image_ids"]),
                "skipped": skipped,
            }
            result = CycleResult.model_validate(
                {"generation": summary, "serving_version": project.learning.serving_version}
            )
            self.attempt.succeed(db, result.model_dump(mode="json"))


@contextmanager
def new_round(attempt: Attempt, project: Project, preset: SizePreset) -> Iterator[Round]:
    made = Round(attempt, project, preset)
    try:
        yield made
    finally:
        for image, _ in made.arrivals:  # those that were never published
            storage.remove(attempt.backend.objects, image.storage_id)
