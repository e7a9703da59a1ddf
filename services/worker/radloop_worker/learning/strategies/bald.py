"""BALD (Houlsby et al., 2011), drawn in proportion to its score for variety (Kirsch et al., 2023)."""

import numpy as np

from radloop_worker.learning.strategies.batch import Batch


def pick(batch: Batch, count: int) -> None:
    if scores := batch.pool.scores:
        information = np.maximum(scores.disagreement.sum(1), 1e-12)
        batch.take_top(np.log(information) + batch.rng.gumbel(size=len(information)), count, "uncertain")
