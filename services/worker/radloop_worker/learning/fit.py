"""Fitting the default head: regress, let findings borrow from each other, calibrate."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from radloop_worker.learning.arrays import ABSENT, NOT_READ, PRESENT, Floats, Ids, Labels, Mask, Vectors
from radloop_worker.learning.calibration import calibrate
from radloop_worker.learning.evaluation import Evaluator
from radloop_worker.learning.head import DROPOUT, PASSES, Head
from radloop_worker.learning.kernel import MOST_INDUCING_POINTS, similarity, unit_vectors
from radloop_worker.learning.regression import regress
from radloop_worker.learning.task_types import TaskType

# How much a finding takes from those that it occurs with, and from "any finding" at all.
_FROM_OTHERS = 0.7
_FROM_ANY = 1.0
# The strengths that cross-validation chooses between, with the head start in macro AUC that each gets.
_BORROWING = {1.0: 0.01, 0.4: 0.005, 0.0: 0.0}
# The held-out AUC at which trust in a finding's uncertainty begins, and at which it is full.
_TRUST_RANGE = (0.7, 0.9)
_SMALLEST_SPREAD = 0.02
# Change it when the same labels would give another head. Every project is then fitted again.
METHOD = "2"
UNREAD_SAMPLE = 1000


@dataclass(frozen=True)
class Examples:
    vectors: Vectors
    labels: Labels
    patients: Ids
    # Those whose patient the encoder was not tuned on. Only they can say how good the head is.
    unseen: Mask
    task: TaskType

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Ids | Mask) -> "Examples":
        return Examples(
            self.vectors[rows], self.labels[rows], self.patients[rows], self.unseen[rows], self.task
        )

    def followed_by(self, others: "Examples") -> "Examples":
        names = ("vectors", "labels", "patients", "unseen")
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(others, name)]) for name in names
        }
        return replace(self, **joined)


@dataclass(frozen=True)
class Population:
    """The real training images, read and unread. Neither part alone is typical: selection moves positives across."""

    labels: Labels  # of those that are read
    unread: Vectors  # a random sample
    unread_count: int

    @classmethod
    def of(cls, pool: Examples, read: Ids) -> "Population":
        """`pool` is in random order."""
        rest = np.setdiff1d(np.arange(len(pool)), read)
        return cls(pool.labels[read], pool.vectors[rest[:UNREAD_SAMPLE]], len(rest))

    def prevalence(self, head: Head) -> Floats:
        """Counted among the read images, and predicted among the rest."""
        targets, weights = head.task.loss_targets(self.labels)
        positives = (targets * weights).sum(0)
        total = weights.sum(0)
        if len(self.unread):
            positives += (
                self.unread_count * head.probabilities(torch.tensor(self.unread).float()).mean(0).numpy()
            )
            total += self.unread_count
        prevalence: Floats = (positives + 0.5) / (total + 1)
        return prevalence


@dataclass(frozen=True)
class Fit:
    head: Head
    # (images, findings): each image's score from a head that never saw its patient. NaN where the encoder did.
    leave_one_out: Floats


def fit_head(examples: Examples, population: Population | None, seed: int) -> Fit:
    """`population` sets the thresholds. Without one, the examples stand for it."""
    rng = np.random.default_rng(seed)
    vectors = unit_vectors(torch.tensor(examples.vectors))
    unseen = torch.tensor(examples.unseen)
    chosen = np.sort(rng.permutation(len(examples))[:MOST_INDUCING_POINTS])
    targets, weights = map(torch.from_numpy, examples.task.loss_targets(examples.labels))
    borrows = not examples.task.exclusive and targets.shape[1] > 1
    wider_targets, wider_weights = (
        _with_any_finding(examples.labels, targets, weights) if borrows else (targets, weights)
    )
    standard = _standardise(wider_targets, wider_weights)
    weight, leave_one_out = regress(vectors, vectors[chosen], standard, wider_weights, examples.patients)

    evaluator = Evaluator(
        examples.labels[examples.unseen], examples.patients[examples.unseen], seed=seed, resamples=0
    )
    if borrows:
        mixing = _best_mixing(standard * (wider_weights > 0), leave_one_out[unseen], evaluator)
        weight = weight @ mixing
        leave_one_out = leave_one_out @ mixing
    spread = leave_one_out[unseen].square().mean(0).sqrt().nan_to_num(1).clamp_min(_SMALLEST_SPREAD)
    novelty = _novelty(vectors, chosen, examples.patients)
    calibration = calibrate(
        (leave_one_out / spread)[unseen],
        novelty[unseen],
        targets[unseen],
        weights[unseen],
        task=examples.task,
    )
    aucs = evaluator.aucs(leave_one_out[unseen].numpy(), least=2)
    findings = targets.shape[1]
    trust = np.interp([aucs.get(finding, [0])[0] for finding in range(findings)], _TRUST_RANGE, (0, 1))
    head = Head(
        inducing_points=examples.vectors[chosen],
        centre=np.zeros(0, np.float32),
        weight=(weight * calibration.slope / spread).numpy(),
        bias=calibration.bias.numpy(),
        noise_slope=calibration.noise_slope.numpy(),
        noise_bias=calibration.noise_bias.numpy(),
        trust=trust.astype(np.float32),
        thresholds=np.zeros(findings, np.float32),
        masks=rng.random((PASSES, len(chosen))) >= DROPOUT,
        task=examples.task,
    )
    # For calibrated probabilities, the prevalence is where sensitivity plus specificity peaks.
    thresholds = (population or Population.of(examples, np.arange(len(examples)))).prevalence(head)
    leave_one_out[~unseen] = torch.nan
    return Fit(replace(head, thresholds=thresholds), leave_one_out.numpy())


def _with_any_finding(labels: Labels, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    some = (labels == PRESENT).any(1)
    none = (labels == ABSENT).any(1) & np.isin(labels, (ABSENT, NOT_READ)).all(1)
    target, weight = (torch.tensor(column[:, None]).float() for column in (some, some | none))
    return torch.cat([targets, target], 1), torch.cat([weights, weight], 1)


def _standardise(targets: Tensor, weights: Tensor) -> Tensor:
    total = weights.sum(0).clamp_min(1e-6)
    centred = targets - (weights * targets).sum(0) / total
    return centred / (((weights * centred.square()).sum(0) / total).sqrt() + 1e-3)


def _best_mixing(standard: Tensor, leave_one_out: Tensor, evaluator: Evaluator) -> Tensor:
    """(findings + 1, findings). A finding with few positives learns much from those that it occurs with."""
    findings = standard.shape[1] - 1
    own = torch.eye(findings + 1)[:, :findings]
    borrowed = (standard.T @ standard / len(standard))[:, :findings] * (1 - own) * _FROM_OTHERS
    borrowed[findings] *= _FROM_ANY / _FROM_OTHERS
    # With no positive yet, "any finding" is the best guess that there is.
    borrowed[findings, standard[:, :findings].abs().amax(0) == 0] = 0.1

    def merit(strength: float) -> float:
        aucs = evaluator.aucs((leave_one_out @ (own + strength * borrowed)).numpy())
        return (float(np.mean(list(aucs.values()))) if aucs else 0) + _BORROWING[strength]

    return own + max(_BORROWING, key=merit) * borrowed


def _novelty(vectors: Tensor, inducing_points: Ids, patients: Ids) -> Tensor:
    """As a new patient's would be: the image's own patient does not count."""
    parts = []
    for rows in np.array_split(np.arange(len(vectors)), len(vectors) // 8192 + 1):
        others = torch.from_numpy(patients[rows, None] != patients[inducing_points])
        parts.append(1 - (similarity(vectors[rows], vectors[inducing_points]) * others).amax(1))
    return torch.cat(parts)
