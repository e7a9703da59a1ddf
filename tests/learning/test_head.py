from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from radloop_worker.learning.arrays import ABSENT, NOT_READ, UNCERTAIN
from radloop_worker.learning.fit import Population, fit_head
from radloop_worker.learning.head import DROPOUT
from radloop_worker.learning.kernel import similarity, unit_vectors
from radloop_worker.learning.operating_point import operating_figures
from radloop_worker.learning.paper_model import fit_paper_head
from radloop_worker.learning.regression import regress
from radloop_worker.learning.replay import replay
from radloop_worker.learning.task_types import MULTICLASS, MULTILABEL
from tests.learning.data import examples


def fitted(data):
    return fit_head(data, None, 0)


@pytest.mark.parametrize("task", [MULTILABEL, MULTICLASS])
def test_it_learns_and_is_calibrated(task):
    data = examples(4000, signal=0.7, task=task)
    test = data[np.arange(600, 4000)]
    p = fitted(data[np.arange(600)]).head.predict(test.vectors).probabilities
    assert roc_auc_score(test.labels, p) > 0.83
    for low in (0, 0.2, 0.4, 0.6, 0.8):
        band = (p >= low) & (p < low + 0.2)
        assert test.labels[band].mean() == pytest.approx(p[band].mean(), abs=0.06)


def test_held_out_values_equal_refitting_without_the_patient():
    data = examples(30, films=2)
    vectors, targets = unit_vectors(torch.tensor(data.vectors)), torch.tensor(data.labels).float() - 0.3
    weights = torch.tensor(np.random.default_rng(0).choice([0, 0.25, 1, 1], targets.shape)).float()
    patients = np.where(np.arange(60) < 5, -1, data.patients)
    _, leave_one_out = regress(vectors, vectors, targets, weights, patients)
    kernel = similarity(vectors, vectors).double() + 1
    for finding in range(3):
        by_hand = torch.zeros(60).double()
        for patient in np.unique(patients):
            own = torch.tensor(patients == patient)
            rest = ~own & (weights[:, finding] > 0)
            noisy = kernel[rest][:, rest] + torch.diag(1 / weights[rest, finding])
            by_hand[own] = kernel[own][:, rest] @ torch.linalg.solve(noisy, targets[rest, finding].double())
        assert (by_hand - leave_one_out[:, finding]).std() < 2e-3  # the same but for a constant


def test_follow_up_films_earn_no_trust_and_neither_do_images_the_encoder_was_tuned_on():
    assert not fitted(examples(150, signal=0, films=4)).head.trust.any()
    assert fitted(examples()).head.trust.min() > 0.9
    honest = examples(signal=0, seed=1)
    memorised = replace(examples(signal=3), patients=honest.patients + 1000, unseen=np.zeros(400, bool))
    both = type(honest)(
        *(
            np.concatenate([getattr(honest, f), getattr(memorised, f)])
            for f in ("vectors", "labels", "patients", "unseen")
        ),
        MULTILABEL,
    )
    fit = fitted(both)
    assert not fit.head.trust.any()
    assert np.isnan(fit.leave_one_out[400:]).all()


def test_not_read_uncertain_and_absent_are_three_things_to_the_loss():
    data = examples(findings=1)
    doubted = np.flatnonzero(data.labels[:, 0])[:60]

    def with_answer(code):
        labels = data.labels.copy()
        labels[doubted] = code
        return fitted(replace(data, labels=labels)).head.predict(data.vectors[doubted]).probabilities.mean()

    left_out = (
        fitted(data[np.setdiff1d(np.arange(400), doubted)])
        .head.predict(data.vectors[doubted])
        .probabilities.mean()
    )
    assert with_answer(NOT_READ) == pytest.approx(left_out, abs=0.01)
    assert with_answer(ABSENT) + 0.1 < with_answer(UNCERTAIN) != pytest.approx(left_out, abs=0.002)


def test_epistemic_is_the_variance_over_twenty_dropout_passes():
    data = examples(100)
    head = fitted(data).head
    features = similarity(
        unit_vectors(torch.tensor(data.vectors)), unit_vectors(torch.tensor(head.inducing_points))
    ).numpy()
    passes = [
        1 / (1 + np.exp(-((features * mask / (1 - DROPOUT)) @ head.weight + head.bias)))
        for mask in head.masks
    ]
    scores = head.predict(data.vectors)
    assert len(passes) == 20
    assert scores.epistemic == pytest.approx(np.var(passes, 0), abs=1e-4)
    quiet = replace(head, noise_bias=head.noise_bias - 20).predict(data.vectors)
    assert (
        quiet.aleatoric.max() < 1e-9 < scores.aleatoric.mean() / 1000
    )  # it is the learned noise, not p(1 - p)


@pytest.mark.parametrize("size", [1, 2, 10])
@pytest.mark.parametrize("code", [0, 1, UNCERTAIN, NOT_READ])
@pytest.mark.parametrize("task", [MULTILABEL, MULTICLASS])
def test_the_fewest_and_dullest_labels_still_give_probabilities(size, code, task):
    data = examples(size)
    data = replace(data, labels=np.full_like(data.labels, code), task=task)
    scores = fitted(data).head.predict(examples(5, seed=1).vectors)
    assert np.isfinite([scores.probabilities, scores.informativeness]).all()


def test_more_labels_than_landmarks(monkeypatch):
    monkeypatch.setattr("radloop_worker.learning.fit.MOST_INDUCING_POINTS", 100)
    data = examples(1000)
    head = fitted(data[np.arange(600)]).head
    assert len(head.inducing_points) == 100
    assert roc_auc_score(data.labels[600:], head.predict(data.vectors[600:]).probabilities) > 0.9


def test_the_paper_model_is_scikit_learns_logistic_regression():
    data = examples(findings=1)
    vectors = data.vectors.astype(np.float32)
    standard = (vectors - vectors.mean(0)) / vectors.std(0)
    expected = LogisticRegression(C=1 / 300).fit(standard, data.labels[:, 0]).predict_proba(standard)[:, 1]
    head = fit_paper_head(data, Population.of(data, np.arange(len(data))), 0).head
    assert head.predict(data.vectors).probabilities[:, 0] == pytest.approx(expected, abs=0.005)


def test_the_threshold_holds_once_selection_has_emptied_the_pool_of_positives():
    data = examples(4000, findings=1, prevalence=0.035, signal=2)
    pool, unseen = data[np.arange(1036)], data[np.arange(1036, 4000)]
    [stage] = replay(
        pool, np.zeros(len(pool), np.float32), "auto", [450], fit=fit_head, step=lambda _: 50, seed=0
    )
    assert pool.labels[stage.read].sum() == pool.labels.sum()
    [threshold] = stage.head.thresholds
    assert threshold == pytest.approx(pool.labels.mean(), rel=0.3)
    figures = operating_figures(
        stage.head.predict(unseen.vectors).probabilities[:, 0], unseen.labels[:, 0], threshold
    )
    assert min(figures["sensitivity"], figures["specificity"]) >= 0.85


def test_the_operating_figures():
    probabilities, labels = np.array([0.95, 0.95, 0.25, 0.25, 0.25, 0.5]), np.array([1, 0, 1, 0, 0, -1])
    assert operating_figures(probabilities, labels, 0.5) == pytest.approx(
        {
            "sensitivity": 1 / 2,
            "specificity": 2 / 3,
            "brier_score": 0.3185,
            "calibration_error": (0.9 + 0.25) / 5,
        }
    )
