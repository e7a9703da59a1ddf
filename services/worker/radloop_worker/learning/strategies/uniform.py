"""Random picks: the baseline that every other strategy must beat."""

import numpy as np

from radloop_worker.learning.strategies.batch import Batch


def pick(batch: Batch, count: int) -> None:
    batch.take_top(
        -np.arange(len(batch.pool), dtype=np.float32), count, "random"
    )  # the pool is already shuffled
