from dataclasses import replace

import numpy as np
from sklearn.metrics import average_precision_score, f1_score, recall_score, roc_auc_score

from radloop_worker.learning import evidence
from radloop_worker.learning.evaluation import Evaluator
from radloop_worker.learning.fit import fit_head
from tests.learning.data import examples
from tests.learning.test_evaluation import cohort


def test_weighted_metrics_are_scikit_learns():
    (labels, scores), weights = cohort(), np.random.default_rng(1).uniform(0.2, 3, 400).astype(np.float32)
    scores = scores.round(1)
    ours = (
        Evaluator(labels, np.arange(400), seed=0, weights=weights)
        .evaluate(scores, np.full(2, 0.55))
        .findings[0]
    )
    truth, score = labels[:, 0], scores[:, 0]
    theirs = [
        f(truth, x, sample_weight=weights)
        for f, x in (
            (roc_auc_score, score),
            (average_precision_score, score),
            (recall_score, score > 0.55),
            (f1_score, score > 0.55),
        )
    ]
    assert np.allclose(
        [ours.auc.value, ours.average_precision.value, ours.sensitivity.value, ours.f1], theirs
    )
    assert ours.confusion.true_positives == (truth & (score > 0.55)).sum()
    assert (ours.roc[0], ours.roc[-1]) == ((0, 0), (1, 1))


def test_flipped_labels_are_doubted_only_where_the_model_knows_the_finding():
    for signal, expected in ((2.5, 8), (0, 0)):
        data = examples(findings=1, signal=signal)
        data.labels[:10] = 1 - data.labels[:10]
        doubted = [image for image, _ in evidence.likely_errors(fit_head(data, None, 0), data.labels)]
        assert sum(image < 10 for image in doubted) >= expected * 0.6
        assert sum(image >= 10 for image in doubted) <= expected / 4


def test_the_gain_from_selection():
    data = examples(900, findings=1)
    training, validation = data[np.arange(400)], data[np.arange(400, 900)]
    evaluator, first = Evaluator(validation.labels, validation.patients, seed=0), np.arange(400) < 200

    def outcome(training, random, selected, evaluator=evaluator):
        return evidence.selection_gain(training, random, selected, validation.vectors, evaluator, 0).outcome

    assert outcome(training, np.arange(400) < 20, ~first) == "too_early"
    assert (
        outcome(training, first, ~first, Evaluator(validation.labels * 0, validation.patients, seed=0))
        == "too_early"
    )
    assert outcome(training, first, ~first) == "no_clear_difference"
    noisy = replace(
        training, labels=np.where(first[:, None], np.roll(training.labels, 1, 0), training.labels)
    )
    assert (outcome(noisy, first, ~first), outcome(noisy, ~first, first)) == ("better", "worse")


def test_a_plateau_needs_rounds_labels_and_a_narrow_interval():
    assert evidence.plateau_reference([100, 200, 300, 400, 450]) is None
    assert evidence.plateau_reference([560, 570, 580, 590, 600]) is None
    assert evidence.plateau_reference([100, 400, 450, 500, 550, 600]) == 1
    labels, scores = cohort(2000)
    evaluator, better = Evaluator(labels, np.arange(2000), seed=0), cohort(2000, signal=1.1)[1]

    def outcomes(now, then):
        return [trend.outcome for trend in evidence.trends(now, then, evaluator)][:2]

    assert outcomes(scores, scores) == ["plateau"] * 2
    assert outcomes(better, scores) == ["rising"] * 2
    assert outcomes(scores, better) == outcomes(-scores, scores) == ["falling"] * 2
    labels[5:, 1] = 0
    evaluator = Evaluator(labels, np.arange(2000), seed=0)
    assert outcomes(scores, scores) == ["plateau", "too_few_positives"]
