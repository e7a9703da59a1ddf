"""Which images to read next. A strategy adds picks to a `Batch`; a new one is a file and a line below."""

import numpy as np

from radloop_worker.learning.strategies import auto, badge, bald, entropy, eq8, herding, uniform
from radloop_worker.learning.strategies.batch import Batch, Pool, Strategy
from radloop_worker.learning.strategies.mixing import with_random_share

STRATEGIES: dict[str, Strategy] = {
    "auto": with_random_share(auto.pick),
    "random": uniform.pick,
    "entropy": entropy.pick,
    "eq8": eq8.pick,
    "bald": bald.pick,
    "badge": badge.pick,
    "maxherding": herding.pick_by_coverage,
    "uherding": herding.pick_by_uncertain_coverage,
}


def choose(strategy: Strategy, pool: Pool, count: int, rng: np.random.Generator) -> dict[int, str]:
    """`count` indices into the pool, or all that it has, best first; each with why it was picked."""
    batch = Batch(pool, rng)
    count = min(count, len(pool))
    if count:
        strategy(batch, count)
        uniform.pick(batch, count - len(batch.picks))  # what a strategy cannot do without a model
    return batch.picks
