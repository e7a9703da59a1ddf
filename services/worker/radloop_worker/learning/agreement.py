"""Kappa and accuracy of a model that must name one class, with each patient counting once."""

from dataclasses import dataclass

import numpy as np

from radloop_worker.learning.arrays import PRESENT, Floats, Ids, Labels
from radloop_worker.learning.evaluation import MIN_TO_REPORT, Estimate

_RESAMPLES = 500


@dataclass(frozen=True)
class ClassAgreement:
    kappa: Estimate
    accuracy: Estimate
    # Of always naming the commonest class.
    majority_accuracy: float


def class_agreement(
    probabilities: Floats, labels: Labels, patients: Ids, weights: Floats, *, average: bool, seed: int
) -> ClassAgreement | None:
    """With `average`, a patient's scans of one class share their mean. None while too few patients are read."""
    decided = (labels == PRESENT).any(1)
    truth = labels[decided].argmax(1)
    classes = labels.shape[1]
    names, patient, scans = np.unique(patients[decided], return_inverse=True, return_counts=True)
    if len(names) < 2 * MIN_TO_REPORT or len(set(truth)) < 2:
        return None
    scores = np.nan_to_num(probabilities[decided])
    if average:
        sums = np.zeros((len(names), classes, classes))
        np.add.at(sums, (patient, truth), scores)
        scores = sums[patient, truth]
    tables = np.zeros((len(names), classes, classes))
    np.add.at(tables, (patient, truth, scores.argmax(1)), weights[decided] / scans[patient])
    rng = np.random.default_rng(seed)
    counts = np.vstack(
        [np.ones(len(names)), rng.multinomial(len(names), [1 / len(names)] * len(names), _RESAMPLES)]
    )
    shares = np.tensordot(counts, tables, 1)
    # One unseen patient, at random, in each resample: a perfect score on a dozen is not a certain one.
    unseen = rng.exponential(size=(_RESAMPLES, classes, classes)) * tables.sum() / len(names) / classes**2
    shares[1:] += unseen
    shares /= shares.sum((1, 2), keepdims=True)
    accuracy = shares.trace(axis1=1, axis2=2)
    chance = (shares.sum(1) * shares.sum(2)).sum(1)
    kappa, accuracy = (_holding_its_value(each) for each in ((accuracy - chance) / (1 - chance), accuracy))
    return ClassAgreement(kappa, accuracy, float(shares[0].sum(1).max()))


def _holding_its_value(samples: np.typing.NDArray[np.float64]) -> Estimate:
    found = Estimate.of(samples)
    return Estimate(found.value, min(found.low, found.value), max(found.high, found.value))
