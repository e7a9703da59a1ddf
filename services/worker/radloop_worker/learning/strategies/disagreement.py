"""Where the two networks of a CT project's ensemble differ most. `auto` turns to it once there is one."""

from radloop_worker.learning.strategies.batch import Batch


def pick(batch: Batch, count: int) -> None:
    if scores := batch.pool.scores:
        batch.take_top(scores.disagreement.sum(1), count, "uncertain")
