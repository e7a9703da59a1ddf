"""Replaying a labelled set as if it were being read: pick, reveal, refit, and score on other patients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from radloop_worker.learning.arrays import Floats, Ids
from radloop_worker.learning.fit import Examples, Fit, Population
from radloop_worker.learning.head import Head
from radloop_worker.learning.strategies import STRATEGIES, choose
from radloop_worker.learning.strategies.batch import Pool
from radloop_worker.learning.synthetic_trial import with_extra

Fitter = Callable[[Examples, Population, int], Fit]


@dataclass(frozen=True)
class Stage:
    read: Ids  # indices into the pool
    head: Head


def replay(
    pool: Examples,
    hints: Floats,
    strategy: str,
    budgets: Sequence[int],
    *,
    fit: Fitter,
    step: Callable[[int], int],
    seed: int,
    grow: Callable[[Ids, Head, bool], Examples] | None = None,
) -> Iterator[Stage]:
    """A stage for each budget, rising. `pool` is in random order; `step` gives the reads until the next refit.

    A label is seen by nothing until its image has been picked. `grow` gives synthetic examples to fit as well,
    from the images read, a head fitted to those, and whether a budget has been reached.
    """
    rng = np.random.default_rng(seed)
    read = np.zeros(0, np.int64)
    head = None
    for budget in budgets:
        while len(read) < budget:
            rest = np.setdiff1d(np.arange(len(pool)), read)
            count = budget - len(read)
            if count < len(rest):
                # Random picks owe nothing to the model, so they are made in one go.
                count = count if strategy == "random" else min(count, step(len(read)))
                vectors = pool.vectors[rest]
                known = pool[read]
                scores = head.predict(vectors) if head else None
                choices = Pool(
                    vectors,
                    pool.patients[rest],
                    hints[rest],
                    len(rest),
                    known.vectors,
                    known.labels,
                    head,
                    scores,
                )
                rest = rest[list(choose(STRATEGIES[strategy], choices, count, rng))]
            read = np.concatenate([read, rest])
            population = Population.of(pool, read)
            head = fit(pool[read], population, seed).head
            if grow and len(extra := grow(read, head, len(read) >= budget)):
                head = fit(with_extra(pool[read], extra), population, seed).head
        if head:
            yield Stage(read, head)
