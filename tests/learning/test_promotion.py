"""Promise 7: a model that is clearly worse than the best so far, overall or on one finding, does not serve."""

import numpy as np

from radloop_worker.learning.evaluation import Evaluator
from radloop_worker.learning.promotion import Leaders, compare_with_leaders, find_leaders

SIZE = 600
LABELS = np.stack([np.arange(SIZE) % 2, np.arange(SIZE) < 9], 1).astype(np.int8)
JUDGE = Evaluator(LABELS, np.arange(SIZE), seed=0)


def scored(*signals, seed=0):
    return (np.random.default_rng(seed).normal(size=LABELS.shape) + LABELS * signals).astype(np.float32)


def meets(candidate, versions):
    return compare_with_leaders(JUDGE, candidate, find_leaders(JUDGE, versions), versions)


def test_a_collapse_on_a_finding_with_nine_positives_vetoes_a_model_that_is_otherwise_better():
    assert meets(scored(2, 3.5), {1: scored(1, 3.5)}).outcome == "better"
    comparison = meets(scored(2, -3.5), {1: scored(1, 3.5)})
    assert (comparison.outcome, list(comparison.worse_on), comparison.is_ahead) == ("worse", [1], False)


def test_one_patient_ranked_otherwise_is_no_veto():
    candidate = scored(1, 3.5)
    candidate[0, 1] = -9
    assert meets(candidate, {1: scored(1, 3.5)}).outcome == "no_clear_difference"


def test_small_losses_do_not_add_up():
    versions = {number: scored(2 - 0.1 * number, 3, seed=number) for number in range(1, 9)}
    candidate = scored(1.1, 3, seed=9)
    assert JUDGE.compare(candidate, versions[8]).outcome == "no_clear_difference"
    assert meets(candidate, versions).outcome == "worse"


def test_each_finding_meets_its_own_best_version():
    versions = {1: scored(1, 4), 2: scored(2, 0.5)}
    assert find_leaders(JUDGE, versions) == Leaders(2, {0: 2, 1: 1})
    assert list(meets(scored(2, 0.5), versions).worse_on) == [1]
