"""Epistemic plus aleatoric variance: Eq. 8 of "Informative sample generation using class aware GANs"."""

from radloop_worker.learning.strategies.batch import Batch


def pick(batch: Batch, count: int) -> None:
    if scores := batch.pool.scores:
        batch.take_top(scores.informativeness.sum(1), count, "uncertain")
