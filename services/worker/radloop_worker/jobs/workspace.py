"""A project as one job sees it, through one encoder. Each part is loaded once, when first needed."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch

from radloop.errors import Conflict, Damaged
from radloop.rules.jobs.attempt import Attempt
from radloop.schemas.models import Metrics
from radloop.schemas.patients import Split
from radloop.tables.models import ModelVersion
from radloop.tables.projects import Project
from radloop_worker.jobs.datasets import (
    EmbeddedImages,
    LabelledImages,
    SyntheticImages,
    embedded_images,
    labelled_images,
    synthetic_images,
)
from radloop_worker.jobs.embed import Embedder
from radloop_worker.jobs.encoding import StoredEncoder, open_encoder
from radloop_worker.jobs.model_files import load_head
from radloop_worker.learning.agreement import class_agreement
from radloop_worker.learning.arrays import Floats, Ids, Vectors
from radloop_worker.learning.evaluation import Comparison, Evaluator
from radloop_worker.learning.evidence import inverse_probability_weights
from radloop_worker.learning.fit import METHOD, UNREAD_SAMPLE, Examples, Fit, Population, fit_head
from radloop_worker.learning.head import Head
from radloop_worker.learning.synthetic_trial import most_synthetic
from radloop_worker.learning.task_types import TASK_TYPES
from radloop_worker.learning.volumes.vote import Vote


class Snapshot:
    """The labels at one moment, so that everything in a job is fitted and judged on the same ones."""

    def __init__(self, attempt: Attempt, project: Project, split: Split = Split.VALIDATION) -> None:
        self.attempt = attempt
        self.project = project
        # The versions whose file turned out to be lost or damaged.
        self.unreadable: set[int] = set()
        self._workspaces: dict[str, Workspace] = {}
        with attempt.backend.database.read() as db:
            self.training = labelled_images(db, project, Split.TRAIN)
            self.evaluation_set = labelled_images(db, project, split)

    def workspace_for(self, encoder: StoredEncoder) -> "Workspace":
        if encoder.space not in self._workspaces:
            self._workspaces[encoder.space] = Workspace(self, encoder)
        return self._workspaces[encoder.space]

    def workspace_of(self, model: ModelVersion) -> "Workspace":
        return self._workspaces.get(model.space) or self.workspace_for(
            open_encoder(self.attempt.backend, model.encoder)
        )

    def compare(self, model: ModelVersion, other: ModelVersion) -> Comparison:
        ours, theirs = (self.workspace_of(each).score_version(each)[0] for each in (model, other))
        return self.evaluator.compare(ours, theirs)

    @property
    def images_embedded(self) -> int:
        return sum(each.embedder.embedded for each in self._workspaces.values())

    def scores_of(self, model: ModelVersion) -> Floats | None:
        """On the held-out images. None if the version can no longer be run."""
        try:
            return self.workspace_of(model).score_version(model)[0]
        except Damaged:
            self.unreadable.add(model.version)
        except Conflict:  # the pretrained weights are no longer those that it was fitted with
            pass
        return None

    def describe(
        self, comparison: Comparison, against: int | None = None, by_finding: Mapping[int, int] | None = None
    ) -> dict[str, Any]:
        """As it is stored and shown. `by_finding` has the version that each finding met, if not `against`."""
        names = self.project.finding_names
        regressions = [
            {
                "finding": names[finding],
                "against": (by_finding or {}).get(finding, against),
                "difference": asdict(loss),
            }
            for finding, loss in comparison.worse_on.items()
        ]
        return asdict(comparison) | {"against": against, "worse_on": regressions}

    @cached_property
    def synthetic(self) -> SyntheticImages:
        with self.attempt.backend.database.read() as db:
            return synthetic_images(db, self.project, most_synthetic(len(self.training.image_ids)))

    @cached_property
    def digest(self) -> str:
        """Of all that a fit depends on, but for the encoder."""
        parts = (
            METHOD,
            self.training.digest,
            self.synthetic.images.digest,
            self.project.settings.remove_drawings,
        )
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()

    @cached_property
    def evaluator(self) -> Evaluator:
        return self.evaluator_for(np.arange(len(self.evaluation_set.image_ids)))

    @cached_property
    def evaluator_without_intervals(self) -> Evaluator:
        return self.evaluator_for(np.arange(len(self.evaluation_set.image_ids)), resamples=0)

    def evaluator_for(self, rows: Ids, **options: int) -> Evaluator:
        images = self.evaluation_set
        weights = None
        if self.project.learning.unequal_evaluation_draws:
            weights = inverse_probability_weights(images.inclusion_probabilities)[rows]
        return Evaluator(
            images.labels[rows], images.patients[rows], seed=self.project.seed, weights=weights, **options
        )

    def metrics(self, probabilities: Floats, thresholds: Floats, rows: Ids | None = None) -> dict[str, Any]:
        evaluator, rows = (
            (self.evaluator, np.arange(len(probabilities)))
            if rows is None
            else (self.evaluator_for(rows), rows)
        )
        evaluation = asdict(evaluator.evaluate(probabilities[rows], thresholds))
        evaluation["findings"] = dict(zip(self.evaluation_set.findings, evaluation["findings"], strict=True))
        if self.project.task_rules.EXCLUSIVE:
            evaluation_set = self.evaluation_set
            average = self.project.settings.average_scans
            scans = (
                probabilities[rows],
                evaluation_set.labels[rows],
                evaluation_set.patients[rows],
                evaluator.weights,
            )
            agreed = class_agreement(*scans, average=average, seed=self.project.seed)
            evaluation["classes"] = agreed and asdict(agreed)
        counts = {"images": len(rows), "patients": len(set(self.evaluation_set.patients[rows]))}
        return Metrics.model_validate(evaluation | counts).model_dump(mode="json")


class Workspace:
    def __init__(self, snapshot: Snapshot, encoder: StoredEncoder) -> None:
        self.snapshot = snapshot
        self.encoder = encoder
        self.project = snapshot.project
        self.backend = snapshot.attempt.backend
        self.embedder = Embedder(snapshot.attempt, self.project, encoder)
        self._scored: dict[str, tuple[Floats, Floats]] = {}

    @cached_property
    def examples(self) -> Examples:
        training: LabelledImages = self.snapshot.training
        tuned = training.patients[[image_id in self.encoder.tuned_on for image_id in training.image_ids]]
        unseen = ~np.isin(training.patients, tuned)
        return Examples(
            self.embedder.vectors(training.image_ids),
            training.labels,
            training.patients,
            unseen,
            TASK_TYPES[self.project.task],
        )

    @cached_property
    def evaluation_vectors(self) -> Vectors:
        return self.embedder.vectors(self.snapshot.evaluation_set.image_ids)

    @cached_property
    def embedded(self) -> EmbeddedImages:
        with self.backend.database.read() as db:
            return embedded_images(db, self.project, self.encoder.space)

    def vectors_at(self, rows: Ids) -> Vectors:
        return self.embedder.load(self.embedded.places[rows])

    @cached_property
    def population(self) -> Population:
        """The embedded images are a random part of the pool, and all that selection has chosen from."""
        pool = self.embedded.unlabelled
        return Population(self.snapshot.training.labels, self.vectors_at(pool[:UNREAD_SAMPLE]), len(pool))

    def fit(self) -> Fit:
        return fit_head(self.examples, self.population, self.project.seed)

    def score(self, head: Head | Vote) -> Floats:
        return head.probabilities(torch.tensor(self.evaluation_vectors).float()).numpy()

    def score_version(self, model: ModelVersion) -> tuple[Floats, Floats]:
        """Its probabilities and thresholds, in the order of today's findings, with NaN for those that it lacks."""
        if model.sha256 not in self._scored:
            self._scored[model.sha256] = self._score_version(model)
        return self._scored[model.sha256]

    def _score_version(self, model: ModelVersion) -> tuple[Floats, Floats]:
        head = load_head(self.backend.objects, model.sha256)
        order = [
            model.findings.index(key) if key in model.findings else -1
            for key in self.snapshot.evaluation_set.findings
        ]
        padded = np.pad(
            np.vstack([self.score(head), head.thresholds]), ((0, 0), (0, 1)), constant_values=np.nan
        )[:, order]
        return padded[:-1], padded[-1]
