"""A project as one job sees it, through one encoder. Each part is loaded once, when first needed."""

import hashlib
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch

from radloop.embeddings.shards import load_vectors
from radloop.jobs.attempt import Attempt
from radloop.models.orm import ModelVersion
from radloop.models.schemas import Metrics
from radloop.patients.schemas import Split
from radloop.projects.orm import Project
from radloop_worker.jobs.datasets import (
    EmbeddedImages,
    LabelledImages,
    SyntheticImages,
    embedded_images,
    labelled_images,
    synthetic_images,
)
from radloop_worker.jobs.embed import Embedder
from radloop_worker.jobs.encoding import StoredEncoder
from radloop_worker.jobs.model_files import load_head
from radloop_worker.learning.agreement import class_agreement
from radloop_worker.learning.arrays import Floats, Ids, Vectors
from radloop_worker.learning.evaluation import Evaluator
from radloop_worker.learning.evidence import undo_oversampling
from radloop_worker.learning.fit import Examples, Fit, fit_head
from radloop_worker.learning.head import Head
from radloop_worker.learning.replay import BACKGROUND_IMAGES
from radloop_worker.learning.synthetic_trial import most_synthetic
from radloop_worker.learning.volumes.vote import Vote


class Snapshot:
    """The labels at one moment, so that everything in a job is fitted and judged on the same ones."""

    def __init__(self, attempt: Attempt, project: Project, held_out: Split = Split.VALIDATION) -> None:
        self.attempt, self.project = attempt, project
        with attempt.backend.database.read() as db:
            self.training = labelled_images(db, project, Split.TRAIN)
            self.held_out = labelled_images(db, project, held_out)

    @cached_property
    def synthetic(self) -> SyntheticImages:
        with self.attempt.backend.database.read() as db:
            return synthetic_images(db, self.project, most_synthetic(len(self.training.image_ids)))

    @cached_property
    def digest(self) -> str:
        """Of all that a fit depends on, but for the encoder."""
        parts = (self.training.digest, self.synthetic.images.digest, self.project.settings.remove_drawings)
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()

    @cached_property
    def judge(self) -> Evaluator:
        return self.judge_of(np.arange(len(self.held_out.image_ids)))

    def judge_of(self, rows: Ids) -> Evaluator:
        images = self.held_out
        weights = undo_oversampling(images.chances)[rows] if self.project.oversampling else None
        return Evaluator(images.labels[rows], images.patients[rows], seed=self.project.seed, weights=weights)

    def metrics(self, probabilities: Floats, thresholds: Floats, rows: Ids | None = None) -> dict[str, Any]:
        judge, rows = (
            (self.judge, np.arange(len(probabilities))) if rows is None else (self.judge_of(rows), rows)
        )
        evaluation = asdict(judge.evaluate(probabilities[rows], thresholds))
        evaluation["findings"] = dict(zip(self.held_out.findings, evaluation["findings"], strict=True))
        if self.project.multiclass:
            held_out, average = self.held_out, self.project.settings.average_scans
            scans = (probabilities[rows], held_out.labels[rows], held_out.patients[rows], judge.weights)
            agreed = class_agreement(*scans, average=average, seed=self.project.seed)
            evaluation["classes"] = agreed and asdict(agreed)
        counts = {"images": len(rows), "patients": len(set(self.held_out.patients[rows]))}
        return Metrics.model_validate(evaluation | counts).model_dump(mode="json")


class Workspace:
    def __init__(self, snapshot: Snapshot, encoder: StoredEncoder) -> None:
        self.snapshot, self.encoder = snapshot, encoder
        self.project, self.backend = snapshot.project, snapshot.attempt.backend
        self.embedder = Embedder(snapshot.attempt, self.project, encoder)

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
            self.project.multiclass,
        )

    @cached_property
    def held_out(self) -> Vectors:
        return self.embedder.vectors(self.snapshot.held_out.image_ids)

    @cached_property
    def embedded(self) -> EmbeddedImages:
        with self.backend.database.read() as db:
            return embedded_images(db, self.project, self.encoder.space)

    def vectors_at(self, rows: Ids) -> Vectors:
        places = self.embedded.places[rows]
        return load_vectors(self.backend.objects, self.encoder.space, places, self.encoder.width)

    @cached_property
    def background(self) -> Vectors:
        with self.backend.database.read() as db:
            places = embedded_images(
                db, self.project, self.encoder.space, first_of_pool=BACKGROUND_IMAGES
            ).places
        return load_vectors(self.backend.objects, self.encoder.space, places, self.encoder.width)

    def fit(self) -> Fit:
        return fit_head(self.examples, self.background, self.project.seed)

    def score(self, head: Head | Vote) -> Floats:
        return head.probabilities(torch.tensor(self.held_out).float()).numpy()

    def score_version(self, model: ModelVersion) -> tuple[Floats, Floats]:
        """Its probabilities and thresholds, in the order of today's findings, with NaN for those that it lacks."""
        head = load_head(self.backend.objects, model.sha256)
        order = [
            model.findings.index(key) if key in model.findings else -1
            for key in self.snapshot.held_out.findings
        ]
        padded = np.pad(
            np.vstack([self.score(head), head.thresholds]), ((0, 0), (0, 1)), constant_values=np.nan
        )[:, order]
        return padded[:-1], padded[-1]
