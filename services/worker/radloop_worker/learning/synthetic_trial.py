"""Whether synthetic images help: the same head with them, without them, and with as many real ones repeated."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from radloop_worker.learning.arrays import Ids, Vectors
from radloop_worker.learning.evaluation import Comparison, Evaluator
from radloop_worker.learning.fit import Examples, Fit, Population, fit_head

# Reads of synthetic images after which no more are asked for: if they do harm, and if they do no clear good.
_READS_IF_WORSE = 50
_READS_IF_UNCLEAR = 100


@dataclass(frozen=True)
class Trial:
    fit: Fit
    against_real: Comparison
    against_duplicates: Comparison

    @property
    def won(self) -> bool:
        return self.against_real.outcome == self.against_duplicates.outcome == "better"

    def is_wasting(self, reads: int) -> bool:
        limit = _READS_IF_WORSE if self.against_real.outcome == "worse" else _READS_IF_UNCLEAR
        return not self.won and reads >= limit


def most_synthetic(real_images: int) -> int:
    """Never more than half of what a model is fitted to."""
    return real_images


def with_extra(real: Examples, extra: Examples) -> Examples:
    """The extra ones follow the real ones, and have no say in calibration or cross-validation."""
    return real.followed_by(replace(extra, unseen=np.zeros(len(extra), np.bool_)))


def look_alikes(real: Examples, synthetic: Examples, seed: int) -> Ids:
    """For each synthetic image, a real one with the nearest label, so that both tilt the classes equally."""
    rng = np.random.default_rng(seed)
    rows = np.zeros(len(synthetic), np.int64)
    labels, kind = np.unique(synthetic.labels, axis=0, return_inverse=True)
    for number, label in enumerate(labels):
        differences = ((real.labels != label) & (label >= 0)).sum(1)
        nearest = rng.permutation(np.flatnonzero(differences == differences.min()))
        rows[kind.ravel() == number] = np.resize(nearest, (kind == number).sum())
    return rows


def run_trial(
    real: Examples,
    real_fit: Fit,
    synthetic: Examples,
    population: Population,
    validation: Vectors,
    evaluator: Evaluator,
    seed: int,
) -> Trial:
    ours, duplicated = (
        fit_head(with_extra(real, extra), population, seed)
        for extra in (synthetic, real[look_alikes(real, synthetic, seed)])
    )
    vectors = torch.tensor(validation).float()
    scores, *others = (fit.head.probabilities(vectors).numpy() for fit in (ours, real_fit, duplicated))
    return Trial(ours, *(evaluator.compare(scores, other) for other in others))
