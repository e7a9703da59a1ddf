"""The images whose predicted labels have the most entropy."""

import torch

from radloop_worker.learning.head import entropy
from radloop_worker.learning.strategies.batch import Batch


def pick(batch: Batch, count: int) -> None:
    if (head := batch.pool.head) and (scores := batch.pool.scores):
        batch.take_top(entropy(torch.from_numpy(scores.probabilities), head.task).sum(1), count, "uncertain")
