from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from radloop_worker.learning.arrays import Floats, Ids, Labels, Vectors
from radloop_worker.learning.head import Head, Scores
from radloop_worker.learning.kernel import MOST_INDUCING_POINTS

PICKS_PER_PATIENT = 2
_REFERENCES = 500


@dataclass(frozen=True)
class Pool:
    """The unlabelled images to choose from. The first `uniform` of them are a fair sample, in random order."""

    vectors: Vectors
    patients: Ids
    hints: Floats
    uniform: int
    labelled: Vectors
    labels: Labels
    head: Head | None
    scores: Scores | None

    def __len__(self) -> int:
        return len(self.vectors)


class Batch:
    """Picks so far. It keeps any strategy from taking an image twice, or too many of one patient's."""

    def __init__(self, pool: Pool, rng: np.random.Generator) -> None:
        self.pool = pool
        self.rng = rng
        self.picks: dict[int, str] = {}
        self.open = np.ones(len(pool), np.bool_)
        self._taken: Counter[int] = Counter()

    def take(self, index: int, reason: str) -> None:
        self.picks[index] = reason
        self.open[index] = False
        patient = self.pool.patients[index]
        self._taken[patient] += 1
        if self._taken[patient] >= PICKS_PER_PATIENT:
            self.open[self.pool.patients == patient] = False
        if not self.open.any():  # only patients who have had their share are left
            self._taken.clear()
            self.open[:] = True
            self.open[list(self.picks)] = False

    def take_best(self, merit: Floats | Tensor, reason: str) -> int:
        index = int(np.where(self.open, np.nan_to_num(np.asarray(merit)), -np.inf).argmax())
        self.take(index, reason)
        return index

    def take_top(self, merit: Floats | Tensor, count: int, reason: str) -> None:
        for _ in range(count):
            self.take_best(merit, reason)

    @cached_property
    def vectors(self) -> Tensor:
        return self._scaled(self.pool.vectors)

    @cached_property
    def references(self) -> Tensor:
        """Indices of a sample that stands for the pool, so that nothing needs every pair of images."""
        return torch.from_numpy(self.rng.permutation(self.pool.uniform)[:_REFERENCES])

    def covered(self) -> tuple[Tensor, Tensor]:
        """The images that are read or picked, and the share of its findings that each will have answers for."""
        rows = self.rng.permutation(len(self.pool.labelled))[:MOST_INDUCING_POINTS]
        answered = torch.from_numpy((self.pool.labels[rows] >= 0).mean(1)).float()
        vectors = torch.cat([self._scaled(self.pool.labelled[rows]), self.vectors[list(self.picks)]])
        return vectors, torch.cat([answered, torch.ones(len(self.picks))])

    def _scaled(self, vectors: Vectors) -> Tensor:
        """So that a typical image of the pool has length 1, whichever encoder made them."""
        typical = torch.tensor(self.pool.vectors[:_REFERENCES]).float().square().sum(1).mean().sqrt()
        return torch.tensor(vectors).float() / typical.clamp_min(1e-6)


Strategy = Callable[[Batch, int], None]
