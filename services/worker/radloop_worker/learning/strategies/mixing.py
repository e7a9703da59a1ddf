"""What every live batch has beside its strategy's picks: a random share, and early on, hinted images."""

import numpy as np

from radloop_worker.learning.strategies import uniform
from radloop_worker.learning.strategies.batch import Batch, Strategy

# Random picks are the baseline for what selection gains, and a floor under it.
RANDOM_SHARE = 0.2
# Hints get this share at first, and none from this many labels on.
_HINT_SHARE = 0.4
_HINTS_FADE_BY = 1000


def with_random_share(strategy: Strategy) -> Strategy:
    def pick(batch: Batch, count: int) -> None:
        pool = batch.pool
        rng = batch.rng
        uniform.pick(batch, share_of(count, RANDOM_SHARE, rng))
        for _ in range(share_of(count, _HINT_SHARE * max(1 - len(pool.labelled) / _HINTS_FADE_BY, 0), rng)):
            if len(batch.picks) < count and (pool.hints[batch.open] > 0).any():
                batch.take_best(pool.hints, "hint")
        if len(batch.picks) < count:
            strategy(batch, count - len(batch.picks))
        batch.picks = _spread(batch.picks, rng)

    return pick


def share_of(count: int, share: float, rng: np.random.Generator) -> int:
    """Rounded up or down at random, so that small batches get their share on average."""
    return min(int(count * share + rng.random()), count)


def _spread(picks: dict[int, str], rng: np.random.Generator) -> dict[int, str]:
    """A batch is seldom read to its end, so each kind of pick is spread evenly over it, in its own order."""
    places: dict[int, float] = {}
    for reason in dict.fromkeys(picks.values()):
        kind = [index for index in picks if picks[index] == reason]
        places |= {index: (place + rng.random()) / len(kind) for place, index in enumerate(kind)}
    return {index: picks[index] for index in sorted(picks, key=places.__getitem__)}
