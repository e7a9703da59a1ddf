"""The distances, the screen and the trial, which both generators share."""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import linalg
from sklearn.metrics.pairwise import polynomial_kernel

from radloop_launcher.demo.phantoms import make_phantom
from radloop_worker.learning.evaluation import Evaluator
from radloop_worker.learning.fit import Examples, fit_head
from radloop_worker.learning.generators.goals import Goal
from radloop_worker.learning.generators.quality import frechet_distance, kernel_distance, share_covered
from radloop_worker.learning.generators.screening import Fault, Screen
from radloop_worker.learning.generators.selection import Candidate, Selector
from radloop_worker.learning.synthetic_trial import look_alikes, run_trial
from radloop_worker.learning.task_types import MULTILABEL

rng = np.random.default_rng(0)


def with_moments(mean, covariance, count=400):
    points = rng.normal(size=(count, len(mean)))
    points -= points.mean(0)
    return points @ linalg.inv(linalg.sqrtm(np.cov(points.T))) @ linalg.sqrtm(covariance) + mean


@pytest.mark.parametrize("shape", [(300, 20), (20, 300)])
def test_fid_is_zero_for_identical_sets(shape):
    points = rng.normal(size=shape).astype(np.float32)
    assert frechet_distance(points, points[::-1]) == pytest.approx(0, abs=1e-6)


def test_fid_equals_the_closed_form_for_two_gaussians():
    a, b = with_moments([0, 0], np.diag([1, 4])), with_moments([3, 4], np.diag([9, 25]), 70)
    assert frechet_distance(a, b) == pytest.approx(25 + (1 - 3) ** 2 + (2 - 5) ** 2)
    first, second = (root @ root.T for root in rng.normal(size=(2, 5, 5)))
    expected = 5 + np.trace(first + second - 2 * linalg.sqrtm(first @ second)).real
    assert frechet_distance(
        with_moments(np.zeros(5), first), with_moments(np.ones(5), second)
    ) == pytest.approx(expected)


def test_kid_is_the_unbiased_squared_mmd():
    a, b = rng.normal(size=(30, 8)), rng.normal(0.5, size=(40, 8))
    within = sum(polynomial_kernel(each)[np.triu_indices(len(each), 1)].mean() for each in (a, b))
    assert kernel_distance(a, b) == pytest.approx(within - 2 * polynomial_kernel(a, b).mean())


def test_a_collapsed_generator_has_precision_and_no_recall():
    real = rng.normal(size=(200, 2))
    collapsed = 0.01 * rng.normal(size=(200, 2))
    assert share_covered(collapsed, real) > 0.7
    assert share_covered(real, collapsed) < 0.05


@pytest.fixture(scope="module", params=["phantoms", "pneumonia"])
def films(request):
    if request.param == "phantoms":
        return [make_phantom(seed, 128).pixels for seed in range(80)]
    if not (folder := os.environ.get("RADLOOP_SAMPLE_DATA")):
        pytest.skip("needs RADLOOP_SAMPLE_DATA")
    paths = sorted(Path(folder, "pneumonia/images").iterdir())[::50]
    return [
        cv2.imread(str(paths[at]), cv2.IMREAD_GRAYSCALE) for at in np.random.default_rng(0).permutation(80)
    ]


@pytest.mark.parametrize(("shift", "gamma"), [((0, 0), 1), ((5, -9), 1), ((0, 0), 0.6), ((-11, 3), 1.5)])
def test_planted_copies_are_caught(films, shift, gamma):
    screen = Screen(films[:60], 128)
    for film in films[:20]:
        moved = cv2.warpAffine(film, np.float32([[1, 0, shift[0]], [0, 1, shift[1]]]), film.shape[::-1])
        assert Fault.NEAR_COPY in screen.faults((255 * (moved / 255) ** gamma).astype(np.uint8))


def test_other_real_films_pass_and_artefacts_do_not(films, request):
    screen, film = Screen(films[:60], 128), cv2.resize(films[60], (128, 128))
    faults = {fault for each in films[60:] for fault in screen.faults(each)}
    assert faults <= (
        {Fault.NEAR_COPY} if "phantoms" in request.node.name else set()
    )  # those share their ribs
    grid = 12 * (np.indices(film.shape).sum(0) % 4 < 2)
    faulty = {
        "noise": rng.integers(256, size=film.shape),
        "blank": np.full_like(film, 120),
        "blurred": cv2.GaussianBlur(film, (0, 0), 5),
        "grainy": film + rng.normal(0, 40, film.shape),
        "grid": film + grid,
        "inverted": 255 - film,
    }
    passed = [
        name
        for name, each in faulty.items()
        if Fault.ARTEFACT not in screen.faults(each.clip(0, 255).astype(np.uint8))
    ]
    assert passed == []


def examples(count, first=0, *, wrong=False, signal=0.9):
    labels = (np.arange(count) % 2)[:, None].astype(np.int8)
    vectors = rng.normal(size=(count, 40))
    vectors[:, :2] += signal * (2 * labels - 1)
    return Examples(
        vectors.astype(np.float16), labels ^ wrong, first + np.arange(count), np.ones(count, bool), MULTILABEL
    )


@pytest.mark.parametrize("enforce", [True, False])
def test_failed_transfers_are_dropped_before_ranking_by_eq_8(enforce):
    known, made = examples(200, signal=3), examples(20, signal=3)
    head = fit_head(known, None, 0).head
    selector = Selector(lambda _: made.vectors, head, enforce)
    ranked = selector.rank([Candidate(None, at, None, at, Goal(0, True)) for at in range(20)])
    order = np.argsort(-head.predict(made.vectors).informativeness[:, 0], kind="stable")
    assert [each.source for each in ranked] == [at for at in order if at % 2 or not enforce]
    assert selector.faults == {Fault.FAILED_TRANSFER: 10}


@pytest.mark.parametrize(
    ("wrong", "validated", "outcome"),
    [(False, 600, "better"), (True, 600, "worse"), (False, 12, "too_few_positives")],
)
def test_synthetic_images_win_only_on_evidence(wrong, validated, outcome):
    real, synthetic, validation = examples(16), examples(100, 100, wrong=wrong), examples(validated)
    evaluator = Evaluator(validation.labels, validation.patients, seed=0)
    trial = run_trial(real, fit_head(real, None, 0), synthetic, None, validation.vectors, evaluator, 0)
    assert (trial.against_real.outcome, trial.won) == (outcome, outcome == "better")
    assert (trial.is_wasting(10), trial.is_wasting(60), trial.is_wasting(100)) == (
        False,
        wrong,
        not trial.won,
    )


def test_duplicates_tilt_the_classes_as_the_synthetic_images_do():
    real, synthetic = examples(20), examples(30)[np.array([1, 3, 5, 7, 0])]
    assert real.labels[look_alikes(real, synthetic, 0)].tolist() == synthetic.labels.tolist()
