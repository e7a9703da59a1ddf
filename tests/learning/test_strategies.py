"""One contract, which every strategy keeps."""

from collections import Counter
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from radloop.schemas.projects import Strategy
from radloop_worker.learning.arrays import NOT_READ
from radloop_worker.learning.fit import fit_head
from radloop_worker.learning.replay import replay
from radloop_worker.learning.strategies import STRATEGIES, choose
from radloop_worker.learning.strategies.batch import Pool
from radloop_worker.learning.task_types import MULTICLASS
from tests.learning.data import examples


def pool_of(data, labelled=60):
    known, rest = data[np.arange(labelled)], data[np.arange(labelled, len(data))]
    head = fit_head(known, None, 0).head if labelled else None
    scores = head and head.predict(rest.vectors)
    return Pool(
        rest.vectors,
        rest.patients,
        np.zeros(len(rest), np.float32),
        len(rest),
        known.vectors,
        known.labels,
        head,
        scores,
    )


def picks(name, pool, count, seed=0):
    return choose(STRATEGIES[name], pool, count, np.random.default_rng(seed))


def partly_read():
    data = examples()
    data.labels[::2, 1:] = NOT_READ
    return data


POOLS = {
    "multi-label": lambda: pool_of(examples()),
    "multi-class": lambda: pool_of(examples(task=MULTICLASS)),
    "partly read": lambda: pool_of(partly_read()),
    "no labels": lambda: pool_of(examples(), 0),
    "no positives": lambda: pool_of(examples(prevalence=0)),
    "all alike": lambda: pool_of(replace(examples(), vectors=np.zeros((400, 32), np.float16))),
}


def test_projects_can_choose_every_strategy():
    assert set(get_args(Strategy)) == STRATEGIES.keys()


@pytest.mark.parametrize("name", STRATEGIES)
class TestContract:
    @pytest.mark.parametrize("kind", POOLS)
    def test_it_gives_what_was_asked_for_and_the_same_for_the_same_seed(self, name, kind):
        pool = POOLS[kind]()
        chosen = picks(name, pool, 25)
        assert len(chosen) == 25
        assert set(chosen) <= set(range(len(pool)))
        assert list(picks(name, pool, 25).items()) == list(chosen.items())

    def test_small_and_empty_pools(self, name):
        assert sorted(picks(name, pool_of(examples(21, films=3), 60), 10)) == [0, 1, 2]
        assert picks(name, pool_of(examples(60)), 10) == {}

    def test_no_patient_fills_a_batch(self, name):
        pool = pool_of(examples(40, films=10))
        assert max(Counter(pool.patients[list(picks(name, pool, 30))]).values()) <= 2

    def test_no_tensor_grows_with_the_square_of_the_pool(self, name):
        pool, largest = pool_of(examples(8000)), [0]

        class Watch(TorchDispatchMode):
            def __torch_dispatch__(self, function, types, args=(), kwargs=None):
                result = function(*args, **kwargs or {})
                largest.append(result.numel() if isinstance(result, torch.Tensor) else 0)
                return result

        with Watch():
            picks(name, pool, 10)
        assert max(largest) <= 500 * len(pool)


def test_auto_keeps_a_random_share_and_follows_hints_only_early():
    pool = pool_of(examples(1500))
    assert Counter(picks("auto", pool, 50).values())["random"] == 10
    hints = np.zeros(len(pool), np.float32)
    hints[700:760] = 1
    hinted = [index for index, why in picks("auto", replace(pool, hints=hints), 50).items() if why == "hint"]
    assert len(hinted) >= 18
    assert hints[hinted].all()
    late = pool_of(examples(1500), 1000)
    assert "hint" not in picks("auto", replace(late, hints=np.ones(len(late), np.float32)), 50).values()


def test_auto_finds_a_rare_finding_and_a_replay_sees_only_the_labels_it_has_paid_for():
    data, seen = examples(1500, findings=1, prevalence=0.03, signal=2), []

    def fit(known, population, seed):
        seen.append(len(known))
        return fit_head(known, population, seed)

    def found(name, pool=data):
        [stage] = replay(pool, np.zeros(1500, np.float32), name, [150], fit=fit, step=lambda read: 15, seed=0)
        return stage.read

    read = found("auto")
    assert seen == list(range(15, 151, 15))
    assert data.labels[read].sum() > 4 * data.labels[found("random")].sum()
    scrambled = 1 - data.labels
    scrambled[read] = data.labels[read]
    assert np.array_equal(found("auto", replace(data, labels=scrambled)), read)
