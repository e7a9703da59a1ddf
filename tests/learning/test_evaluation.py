import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from radloop_worker.learning.evaluation import Evaluator


def cohort(size=400, prevalence=0.3, signal=1.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = (rng.random((size, 2)) < prevalence).astype(np.int8)
    return labels, (signal * labels + rng.normal(size=labels.shape)).astype(np.float32)


def test_auc_is_scikit_learns_with_ties_and_without_unsure_labels():
    labels, scores = cohort()
    scores = scores.round()
    labels[:40, 0], labels[40:80, 0] = -1, -2
    evaluation = Evaluator(labels, np.arange(400), seed=0).evaluate(scores, np.ones(2))
    expected = [roc_auc_score(labels[80:, 0], scores[80:, 0]), roc_auc_score(labels[:, 1], scores[:, 1])]
    assert [finding.auc.value for finding in evaluation.findings] == pytest.approx(expected)
    assert evaluation.macro_auc.value == pytest.approx(np.mean(expected))


def test_repeat_films_of_a_patient_do_not_narrow_the_interval():
    labels, scores = cohort(100)
    once = Evaluator(labels, np.arange(100), seed=0).macro_auc(scores)
    repeated = Evaluator(labels.repeat(9, 0), np.arange(100).repeat(9), seed=0).macro_auc(scores.repeat(9, 0))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


def test_the_interval_covers_the_truth():
    truth = 0.7602  # the normal distribution function at 1 / sqrt(2)
    estimates = []
    for seed in range(100):
        labels, scores = cohort(200, seed=seed)
        estimates.append(Evaluator(labels, np.arange(200), seed=seed).macro_auc(scores))
    assert 88 <= sum(each.low < truth < each.high for each in estimates) < 100


def test_a_perfect_score_on_a_few_positives_is_not_certain():
    labels = (np.arange(300) < 6).astype(np.int8)[:, None]
    [finding] = (
        Evaluator(labels, np.arange(300), seed=0)
        .evaluate(labels.astype(np.float32), np.array([0.5]))
        .findings
    )
    assert (finding.auc.value, finding.sensitivity.value) == (1, 1)
    assert (
        max(finding.auc.low, finding.average_precision.low, finding.sensitivity.low)
        < 0.85
        < 0.98
        < finding.specificity.low
    )


def test_the_four_outcomes():
    labels, weak = cohort()
    _, strong = cohort(signal=2)
    evaluator = Evaluator(labels, np.arange(400), seed=0)
    outcomes = [evaluator.compare(*pair).outcome for pair in ((strong, weak), (weak, strong), (weak, weak))]
    assert outcomes == ["better", "worse", "no_clear_difference"]
    labels, scores = cohort(prevalence=0.01, signal=5)
    assert Evaluator(labels, np.arange(400), seed=0).compare(scores, scores).outcome == "too_few_positives"


def test_nothing_to_evaluate():
    evaluator = Evaluator(np.zeros((0, 2), np.int8), np.zeros(0, np.int64), seed=0)
    assert evaluator.macro_auc(np.zeros((0, 2), np.float32)) is None
