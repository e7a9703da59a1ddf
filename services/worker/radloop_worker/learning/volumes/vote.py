"""The ensemble's answer: the mean of its networks, scaled back to the classes' real shares."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from radloop_worker.learning.arrays import Floats, Labels, Vectors
from radloop_worker.learning.head import Scores, entropy
from radloop_worker.learning.task_types import TaskType

_MOST_ROUNDS = 1000


@dataclass(frozen=True)
class Vote:
    """Its vectors are an `Ensemble`'s logits. `scaling` is frozen, so that no scan's result depends on another."""

    scaling: Floats  # (findings,)
    thresholds: Floats
    task: TaskType

    @classmethod
    def fit(cls, logits: Vectors, labels: Labels, *, task: TaskType) -> "Vote":
        """Repeats w <- w * prior / mean(renormalised w * p) until it settles."""
        targets, weights = task.loss_targets(labels)
        # Half a case of each, so that a class that nobody has seen is unlikely and not impossible.
        prior = ((targets * weights).sum(0) + 0.5) / (weights.sum(0) + 1)
        prior = task.normalised(torch.tensor(prior)).float().numpy()
        vote = cls(np.ones_like(prior), prior, task)
        vectors = torch.tensor(logits).float()
        for _ in range(_MOST_ROUNDS):
            step = prior / vote.probabilities(vectors).mean(0).numpy().clip(1e-6)
            vote = replace(vote, scaling=vote.scaling * step)
            if np.abs(step - 1).max() < 1e-4:
                break
        return vote

    def each(self, vectors: Tensor) -> Tensor:
        """(volumes, networks, findings)"""
        logits: Tensor = vectors.unflatten(1, (-1, len(self.scaling)))
        return self.task.probabilities(logits)

    def probabilities(self, vectors: Tensor) -> Tensor:
        return self.task.reweighted(self.each(vectors).mean(1), torch.tensor(self.scaling))

    def predict(self, vectors: Vectors) -> Scores:
        """Its uncertainty is its networks' disagreement. It has no learned noise."""
        each = self.each(logits := torch.tensor(vectors).float())
        disagreement = entropy(each.mean(1), self.task) - entropy(each, self.task).mean(1)
        variance = each.var(1, correction=0).numpy()
        return Scores(
            self.probabilities(logits).numpy(), variance, np.zeros_like(variance), disagreement.numpy()
        )
