"""What the labels so far say: whether selection helps, whether to stop, and which labels look wrong."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from radloop_worker.learning.arrays import ABSENT, PRESENT, Floats, Labels, Mask, Vectors
from radloop_worker.learning.evaluation import MIN_TO_DECIDE, Estimate, Evaluator, decide
from radloop_worker.learning.fit import Examples, Fit, fit_head

_LEAST_RANDOM_READS = 40
_MOST_COMPARED = 500
_REPEATS = 5

# The paper stops on a gain below 0.001 over three rounds. That is far below the noise of a validation
# set, so the rounds must also add half as many labels again, and the interval must rule out a change either way.
PLATEAU_ROUNDS = 3
PLATEAU_GROWTH = 1.5
PLATEAU_LABELS = 500
PLATEAU_BOUND = 0.02
_NEGLIGIBLE_CHANGE = 0.005


@dataclass(frozen=True)
class Gain:
    outcome: Literal["too_early", "better", "worse", "no_clear_difference"]
    random_reads: int
    selected_reads: int
    # In macro AUC, between heads fitted to equally many selected and random reads.
    difference: Estimate | None = None
    # Findings marked present, for each read.
    positives_when_random: float | None = None
    positives_when_selected: float | None = None


def selection_gain(
    examples: Examples, random: Mask, selected: Mask, validation: Vectors, evaluator: Evaluator, seed: int
) -> Gain:
    """The interval pools several draws of the training images, so it covers their luck as well as validation's."""
    groups = [np.flatnonzero(each & examples.unseen) for each in (selected, random)]
    counts = {"selected_reads": len(groups[0]), "random_reads": len(groups[1])}
    if min(counts.values()) < _LEAST_RANDOM_READS:
        return Gain("too_early", **counts, difference=None)
    present = (examples.labels == PRESENT).sum(1)
    yields = (
        (None, None) if examples.task.exclusive else tuple(float(present[rows].mean()) for rows in groups)
    )
    rng = np.random.default_rng(seed)
    size = min(int(0.8 * min(counts.values())), _MOST_COMPARED)
    vectors = torch.tensor(validation).float()
    differences = []
    for _ in range(_REPEATS if evaluator.can_decide.any() else 0):
        heads = (
            fit_head(examples[rng.choice(rows, size, replace=False)], None, seed).head for rows in groups
        )
        ours, theirs = (evaluator.aucs(head.probabilities(vectors).numpy(), MIN_TO_DECIDE) for head in heads)
        differences.append(np.mean([ours[j] - theirs[j] for j in ours], 0))
    difference = None
    if differences:
        samples = np.array(differences)
        difference = Estimate.of(np.append(samples[:, 0].mean(), samples[:, 1:]))
    return Gain(
        decide(difference) if difference else "too_early",
        **counts,
        difference=difference,
        positives_when_selected=yields[0],
        positives_when_random=yields[1],
    )


def plateau_reference(label_counts: list[int]) -> int | None:
    """Which earlier version the newest is to be compared with, given each one's number of labels."""
    if label_counts[-1] < PLATEAU_LABELS:
        return None
    earlier = [
        at
        for at, count in enumerate(label_counts[:-PLATEAU_ROUNDS])
        if count * PLATEAU_GROWTH <= label_counts[-1]
    ]
    return earlier[-1] if earlier else None


@dataclass(frozen=True)
class Trend:
    outcome: Literal["rising", "plateau", "falling", "unclear", "too_few_positives"]
    difference: Estimate | None = None


def trends(now: Floats, then: Floats, evaluator: Evaluator) -> list[Trend]:
    """For each finding, what became of its AUC between two versions."""
    differences = evaluator.differences(now, then)
    return [
        _trend(Estimate.of(differences[finding])) if finding in differences else Trend("too_few_positives")
        for finding in range(now.shape[1])
    ]


def _trend(change: Estimate) -> Trend:
    if change.low > 0 and change.value >= _NEGLIGIBLE_CHANGE:
        return Trend("rising", change)
    if change.high < 0 and change.value <= -_NEGLIGIBLE_CHANGE:
        return Trend("falling", change)
    return Trend(
        "plateau" if change.low > -PLATEAU_BOUND and change.high < PLATEAU_BOUND else "unclear", change
    )


def likely_errors(fit: Fit, labels: Labels) -> list[tuple[int, int]]:
    """Images and findings, worst first, whose held-out score lies beyond the middle of the other answer's."""
    doubts: dict[int, tuple[float, int]] = {}
    for finding in np.flatnonzero(fit.head.trust == 1):
        scores = fit.leave_one_out[:, finding]
        present, absent = ((labels[:, finding] == code) & ~np.isnan(scores) for code in (PRESENT, ABSENT))
        if min(present.sum(), absent.sum()) < MIN_TO_DECIDE:
            continue
        low = np.median(scores[absent])
        high = np.median(scores[present])
        beyond = np.select([present, absent], [low - scores, scores - high], -1) / max(high - low, 1e-6)
        for image in np.flatnonzero(beyond > -0.1):
            doubts[int(image)] = max(doubts.get(int(image), (-1, 0)), (float(beyond[image]), int(finding)))
    return [(image, doubts[image][1]) for image in sorted(doubts, key=doubts.__getitem__, reverse=True)]


def inverse_probability_weights(probabilities: Floats) -> Floats:
    """Their mean is 1. NaN marks an image that a table labelled, which weighs 1."""
    weights = np.ones(len(probabilities), np.float32)
    drawn = ~np.isnan(probabilities)
    if drawn.any():
        inverse = 1 / probabilities[drawn]
        weights[drawn] = inverse / inverse.mean()
    return weights
