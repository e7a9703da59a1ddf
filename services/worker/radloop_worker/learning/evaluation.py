"""Metrics with intervals, and the one paired comparison behind every decision. Both resample patients."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from radloop_worker.learning.arrays import ABSENT, PRESENT, Floats, Ids, Labels, Mask

# Patients needed on each side of a finding. With fewer, a bootstrap interval is too narrow to trust.
MIN_TO_REPORT = 5
MIN_TO_DECIDE = 10
# One finding vetoes a model from this many patients on, if its AUC surely fell by more than the margin, and by
# more than one patient could account for. A bare test would veto often by chance, with many findings.
MIN_TO_VETO = 3
_VETO_MARGIN = 0.02
_ROC_POINTS = 60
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
class Confusion:
    """Counts of images. The rates beside it are weighted, where images were drawn with unequal chances."""

    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int


@dataclass(frozen=True)
class FindingEvaluation:
    positives: int
    negatives: int
    auc: Estimate | None = None
    average_precision: Estimate | None = None
    threshold: float | None = None
    confusion: Confusion | None = None
    sensitivity: Estimate | None = None
    specificity: Estimate | None = None
    ppv: Estimate | None = None
    accuracy: float | None = None
    f1: float | None = None
    roc: list[tuple[float, float]] | None = None


@dataclass(frozen=True)
class Evaluation:
    macro_auc: Estimate | None
    findings: list[FindingEvaluation]


@dataclass(frozen=True)
class Comparison:
    outcome: Literal["better", "worse", "no_clear_difference", "too_few_positives"]
    difference: Estimate | None
    # The findings on which the candidate is clearly worse. Any one makes the outcome "worse".
    worse_on: dict[int, Estimate] = field(default_factory=dict)

    @property
    def is_ahead(self) -> bool:
        """However slightly. It settles which of two kinds of model serves, where neither is the incumbent."""
        return self.difference is not None and self.difference.value > 0 and not self.worse_on


def decide(difference: Estimate) -> Literal["better", "worse", "no_clear_difference"]:
    return "better" if difference.low > 0 else "worse" if difference.high < 0 else "no_clear_difference"


class Evaluator:
    """Every model that is scored here meets the same resamples. Uncertain and unread labels are left out.

    `weights` undo unequal chances of being drawn. A finding whose scores are NaN is one that the model lacks.
    """

    def __init__(
        self, labels: Labels, patients: Ids, *, seed: int, weights: Floats | None = None, resamples: int = 500
    ) -> None:
        self._labels = labels
        self.weights = np.ones(len(labels), np.float32) if weights is None else weights
        names, self._patient = np.unique(patients, return_inverse=True)
        # (patients, 1 + resamples): how often each patient is in each resample.
        self._counts = np.ones((len(names), 1 + resamples), np.float32)
        rng = np.random.default_rng(seed)
        for column in range(1, 1 + resamples * bool(len(names))):
            self._counts[:, column] = np.bincount(
                rng.integers(len(names), size=len(names)), minlength=len(names)
            )
        self._support = np.array(
            [min(self._patients_worth(column == code) for code in (PRESENT, ABSENT)) for column in labels.T]
        )
        # A bootstrap cannot imagine a kind of case that the sample lacks, and with few positives it often
        # lacks one. So each resample also gets an unseen case: of random weight, and scored at random.
        heaviest_patient = self.weights.max(initial=0) * len(labels) / max(len(names), 1)
        self._unseen_weight = rng.exponential(size=resamples) * heaviest_patient
        self._unseen_rank = rng.random(resamples)

    @property
    def can_decide(self) -> Mask:
        """For each finding, whether enough patients have it and lack it."""
        return self._support >= MIN_TO_DECIDE

    def aucs(self, scores: Floats, least: int = MIN_TO_REPORT) -> dict[int, Doubles]:
        """For each finding that can be scored, its AUC and then that of each resample."""
        scorable = (self._support >= least) & ~np.isnan(scores).any(0)
        return {int(j): _auc(*self._tallies(scores, int(j))) for j in np.flatnonzero(scorable)}

    def macro_auc(self, scores: Floats) -> Estimate | None:
        aucs = self.aucs(scores)
        return self._auc_estimate(aucs) if aucs else None

    def evaluate(self, scores: Floats, thresholds: Floats) -> Evaluation:
        aucs = self.aucs(scores)
        findings = []
        for j, column in enumerate(self._labels.T):
            if j in aucs:
                findings.append(
                    self._describe(scores, j, self._auc_estimate({j: aucs[j]}), float(thresholds[j]))
                )
            else:
                findings.append(
                    FindingEvaluation(int((column == PRESENT).sum()), int((column == ABSENT).sum()))
                )
        return Evaluation(self._auc_estimate(aucs) if aucs else None, findings)

    def differences(
        self, candidate: Floats, incumbent: Floats, least: int = MIN_TO_DECIDE
    ) -> dict[int, Doubles]:
        """In AUC, for each finding that both can be scored on: on the data, and then on each resample."""
        ours = self.aucs(candidate, least)
        theirs = self.aucs(incumbent, least)
        return {finding: ours[finding] - theirs[finding] for finding in ours if finding in theirs}

    def compare(
        self, candidate: Floats, incumbent: Floats, *, by_finding: Floats | None = None
    ) -> Comparison:
        """`by_finding` are the scores that each finding alone has to match, if not the incumbent's."""
        worse_on = {}
        rival = incumbent if by_finding is None else by_finding
        for finding, samples in self.differences(candidate, rival, MIN_TO_VETO).items():
            if (loss := Estimate.of(samples)).high < -max(_VETO_MARGIN, 1 / self._support[finding]):
                worse_on[finding] = loss
        differences = list(self.differences(candidate, incumbent).values())
        difference = Estimate.of(np.mean(differences, 0)) if differences else None
        if worse_on:
            return Comparison("worse", difference, worse_on)
        return Comparison(decide(difference) if difference else "too_few_positives", difference)

    def _patients_worth(self, images: Mask) -> float:
        """How many patients these images come from; fewer if their weights are unequal (Kish)."""
        counts = np.bincount(self._patient[images])
        weights = np.bincount(self._patient[images], self.weights[images])[counts > 0] / counts[counts > 0]
        return round(float(weights.sum() ** 2 / (weights**2).sum()), 3) if len(weights) else 0

    def _auc_estimate(self, aucs: dict[int, Doubles]) -> Estimate:
        plain = np.mean(list(aucs.values()), 0)
        guarded = []
        for finding, samples in aucs.items():
            scarcer = min(self.weights[self._labels[:, finding] == code].sum() for code in (PRESENT, ABSENT))
            guarded.append(self._guarded(samples, scarcer * len(aucs) ** 0.5))  # luck partly averages out
        return _widest(plain, np.mean(guarded, 0))

    def _guarded(self, samples: Doubles, weight: float) -> Doubles:
        """The resamples of a mean over cases of this total weight, each with its unseen case added."""
        total = samples[1:] * weight + self._unseen_rank * self._unseen_weight
        guarded: Doubles = total / (weight + self._unseen_weight)
        return guarded

    def _rate(self, hits: Doubles, misses: Doubles) -> Estimate:
        unseen = self._unseen_weight
        total = hits + misses
        return _widest(hits / total, (hits[1:] + unseen * (self._unseen_rank > 0.5)) / (total[1:] + unseen))

    def _describe(self, scores: Floats, finding: int, auc: Estimate, threshold: float) -> FindingEvaluation:
        positive, negative = (self._labels[:, finding] == code for code in (PRESENT, ABSENT))
        called = scores[:, finding] >= threshold
        cells = [positive & called, positive & ~called, negative & called, negative & ~called]
        tp, fn, fp, tn = (self._totals(np.zeros(cell.sum(), np.int64), cell, 1)[0] for cell in cells)
        positives, negatives = self._tallies(scores, finding)
        # At each positive's score, from the top down: what is called positive there.
        found = positives[::-1].cumsum(0)
        false = negatives[::-1].cumsum(0)[1::2]
        with np.errstate(invalid="ignore"):
            precision = np.nan_to_num(found / (found + false))
            average = (positives[::-1] * precision).sum(0) / found[-1]
            return FindingEvaluation(
                positives=int(positive.sum()),
                negatives=int(negative.sum()),
                auc=auc,
                average_precision=_widest(average, self._guarded(average, found[-1, 0])),
                threshold=threshold,
                confusion=Confusion(*(int(cell.sum()) for cell in cells)),
                sensitivity=self._rate(tp, fn),
                specificity=self._rate(tn, fp),
                ppv=self._rate(tp, fp) if tp[0] + fp[0] else None,
                accuracy=float((tp[0] + tn[0]) / (tp[0] + tn[0] + fp[0] + fn[0])),
                f1=float(2 * tp[0] / (2 * tp[0] + fp[0] + fn[0])),
                roc=_roc(positives[:, 0], negatives[:, 0]),
            )

    def _tallies(self, scores: Floats, finding: int) -> tuple[Doubles, Doubles]:
        """Positives at each of their distinct scores, rising; and negatives in the gaps between, and at, those."""
        positive, negative = (self._labels[:, finding] == code for code in (PRESENT, ABSENT))
        levels, level_of_positive = np.unique(scores[positive, finding], return_inverse=True)
        others = scores[negative, finding]
        slot = np.searchsorted(levels, others, "left") + np.searchsorted(levels, others, "right")
        return self._totals(level_of_positive, positive, len(levels)), self._totals(
            slot, negative, 2 * len(levels) + 1
        )

    def _totals(self, bins: Ids, images: Mask, size: int) -> Doubles:
        """(size, 1 + resamples): the weight of these images in each bin, in each resample."""
        members = sparse.csr_array(
            (self.weights[images], (bins, self._patient[images])), shape=(size, len(self._counts))
        )
        return np.asarray(members @ self._counts, np.float64)


def _widest(plain: Doubles, guarded: Doubles) -> Estimate:
    first = Estimate.of(plain)
    second = Estimate.of(np.append(plain[0], guarded))
    return Estimate(first.value, min(first.low, second.low), max(first.high, second.high))


def _auc(positives: Doubles, negatives: Doubles) -> Doubles:
    """NaN in a resample that lacks a class."""
    beaten = negatives.cumsum(0)[:-1:2] + negatives[1::2] / 2
    with np.errstate(invalid="ignore"):
        aucs: Doubles = (positives * beaten).sum(0) / (positives.sum(0) * negatives.sum(0))
    return aucs


def _roc(positives: Doubles, negatives: Doubles) -> list[tuple[float, float]]:
    rises = np.zeros_like(negatives)
    rises[1::2] = positives
    x, y = (np.append(0, steps[::-1].cumsum() / steps.sum()) for steps in (negatives, rises))
    kept = np.unique(np.linspace(0, len(x) - 1, _ROC_POINTS).round().astype(int))
    return [(round(float(x[at]), 4), round(float(y[at]), 4)) for at in kept]
