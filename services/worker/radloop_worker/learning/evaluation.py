"""AUC with intervals, and the one paired comparison behind every decision. Both resample patients."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from radloop_worker.learning.arrays import ABSENT, PRESENT, Floats, Ids, Labels

# Patients needed on each side of a finding. With fewer, a bootstrap interval is too narrow to trust.
MIN_TO_REPORT = 5
MIN_TO_DECIDE = 10
Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: Doubles) -> "Estimate":
        """The first sample is the data itself, and the rest are resamples."""
        low, high = np.nanpercentile(samples[1:], [2.5, 97.5])
        return cls(float(samples[0]), float(low), float(high))


@dataclass(frozen=True)
class FindingEvaluation:
    positives: int
    negatives: int
    auc: Estimate | None


@dataclass(frozen=True)
class Evaluation:
    macro_auc: Estimate | None
    findings: list[FindingEvaluation]


@dataclass(frozen=True)
class Comparison:
    outcome: Literal["better", "worse", "no_clear_difference", "too_few_positives"]
    difference: Estimate | None


class Evaluator:
    """Every model that is scored here meets the same resamples. Uncertain and unread labels are left out."""

    def __init__(self, labels: Labels, patients: Ids, *, seed: int, resamples: int = 500) -> None:
        self._labels = labels
        names, self._patient = np.unique(patients, return_inverse=True)
        # (patients, 1 + resamples): how often each patient is in each resample.
        self._counts = np.ones((len(names), 1 + resamples), np.float32)
        rng = np.random.default_rng(seed)
        for column in range(1, 1 + resamples * bool(len(names))):
            self._counts[:, column] = np.bincount(
                rng.integers(len(names), size=len(names)), minlength=len(names)
            )
        self._support = np.array(
            [
                min(len(np.unique(self._patient[column == code])) for code in (PRESENT, ABSENT))
                for column in labels.T
            ]
        )

    def evaluate(self, scores: Floats) -> Evaluation:
        aucs = {int(j): self._aucs(scores, j) for j in np.flatnonzero(self._support >= MIN_TO_REPORT)}
        findings = [
            FindingEvaluation(
                positives=int((column == PRESENT).sum()),
                negatives=int((column == ABSENT).sum()),
                auc=Estimate.of(aucs[j]) if j in aucs else None,
            )
            for j, column in enumerate(self._labels.T)
        ]
        return Evaluation(Estimate.of(np.mean(list(aucs.values()), 0)) if aucs else None, findings)

    def compare(self, candidate: Floats, incumbent: Floats) -> Comparison:
        findings = np.flatnonzero(self._support >= MIN_TO_DECIDE)
        if not len(findings):
            return Comparison("too_few_positives", None)
        difference = Estimate.of(
            np.mean([self._aucs(candidate, j) - self._aucs(incumbent, j) for j in findings], 0)
        )
        if difference.low > 0:
            return Comparison("better", difference)
        return Comparison("worse" if difference.high < 0 else "no_clear_difference", difference)

    def _aucs(self, scores: Floats, finding: int | np.integer) -> Doubles:
        """The AUC in each resample; NaN in one that lacks a class."""
        column = self._labels[:, finding]
        positive, negative = column == PRESENT, column == ABSENT
        # Negatives are counted in the gaps between, and at, the positives' distinct scores.
        levels, level_of_positive = np.unique(scores[positive, finding], return_inverse=True)
        others = scores[negative, finding]
        slot = np.searchsorted(levels, others, "left") + np.searchsorted(levels, others, "right")
        positives = self._totals(level_of_positive, positive, len(levels))
        negatives = self._totals(slot, negative, 2 * len(levels) + 1)
        beaten = negatives.cumsum(0)[:-1:2] + negatives[1::2] / 2
        with np.errstate(invalid="ignore"):
            aucs: Doubles = (positives * beaten).sum(0) / (positives.sum(0) * negatives.sum(0))
        return aucs

    def _totals(self, bins: Ids, images: NDArray[np.bool_], size: int) -> Doubles:
        """(size, 1 + resamples): how many of these images fall in each bin, in each resample."""
        ones = np.ones(len(bins), np.float32)
        members = sparse.csr_array((ones, (bins, self._patient[images])), shape=(size, len(self._counts)))
        return np.asarray(members @ self._counts, np.float64)
