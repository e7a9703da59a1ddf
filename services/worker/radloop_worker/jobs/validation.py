"""Scoring model versions on the validation split."""

from dataclasses import asdict
from typing import Any

import numpy as np

from radloop.models.orm import ModelVersion
from radloop.models.schemas import Comparison, CurvePoint, Metrics
from radloop_worker.jobs.datasets import LabelledImages
from radloop_worker.jobs.embed import Embedder
from radloop_worker.jobs.model_files import load_head
from radloop_worker.learning.arrays import Floats
from radloop_worker.learning.evaluation import Evaluator
from radloop_worker.learning.head import Head

_CURVE_POINTS = 20


class Validation:
    """The validation images, seen through one encoder."""

    def __init__(self, embedder: Embedder, images: LabelledImages) -> None:
        self._objects = embedder.backend.objects
        self._keys = [finding.key for finding in embedder.project.findings]
        self._space = embedder.encoder.space
        self._vectors = embedder.vectors(images.image_ids)
        self._images = images
        self._evaluator = Evaluator(images.labels, images.patients, seed=embedder.project.seed)

    def score(self, head: Head) -> Floats:
        return head.predict(self._vectors).probabilities

    def score_version(self, model: ModelVersion) -> Floats:
        return self._ours(model, self.score(load_head(self._objects, model.sha256)))

    def version_metrics(self, model: ModelVersion) -> dict[str, Any]:
        return self.metrics(
            self.score_version(model), self._ours(model, load_head(self._objects, model.sha256).thresholds)
        )

    def _ours(self, model: ModelVersion, columns: Floats) -> Floats:
        """Its outputs in the order of today's findings, with NaN for those that it does not know."""
        padded = np.concatenate([columns, np.full((*columns.shape[:-1], 1), np.nan, np.float32)], -1)
        return padded[..., [model.findings.index(key) if key in model.findings else -1 for key in self._keys]]

    def metrics(self, probabilities: Floats, thresholds: Floats) -> dict[str, Any]:
        evaluation = asdict(self._evaluator.evaluate(probabilities, thresholds))
        evaluation["findings"] = dict(zip(self._keys, evaluation["findings"], strict=True))
        counts = {"images": len(self._images.image_ids), "patients": len(set(self._images.patients))}
        return Metrics.model_validate(evaluation | counts).model_dump(mode="json")

    def compare(self, candidate: Floats, incumbent: Floats) -> dict[str, Any]:
        comparison = asdict(self._evaluator.compare(candidate, incumbent))
        return Comparison.model_validate(comparison).model_dump(mode="json")

    def curve(self, versions: list[ModelVersion]) -> list[dict[str, Any]]:
        """Earlier versions are scored afresh: their own figures came from fewer and other images."""
        versions = [model for model in versions if model.space == self._space]
        shown = np.unique(
            np.linspace(0, len(versions) - 1, min(len(versions), _CURVE_POINTS)).round().astype(int)
        )
        return [
            CurvePoint(
                version=model.version,
                training_labels=model.training_labels,
                macro_auc=self.version_metrics(model)["macro_auc"],
            ).model_dump(mode="json")
            for model in (versions[at] for at in shown)
        ]
