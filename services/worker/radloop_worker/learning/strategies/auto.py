"""The default. It asks the head's Gaussian process what it does not know, in one of two ways.

Where findings are rare, a model is short of positives, and those are unusual images: it takes the
ones least like anything read so far. Where they are common, that starves it of ordinary cases: it
takes the ones that would teach it most about the doubtful part of the pool. A finding's predicted
probability steers the first way only as far as cross-validation says that the finding is known.
"""

import numpy as np
import torch
from torch import Tensor

from radloop_worker.learning.arrays import PRESENT
from radloop_worker.learning.kernel import LABEL_NOISE, similarity, unit_vectors
from radloop_worker.learning.strategies.batch import Batch, Pool
from radloop_worker.learning.strategies.mixing import share_of

# The mean prevalence up to which findings count as rare, and from which as common.
_RARE = 0.15
_COMMON = 0.3
_YIELD_EXPONENT = 0.3
_FIRST_POSITIVES = 5


def pick(batch: Batch, count: int) -> None:
    pool = batch.pool
    uncertainty = torch.ones(len(pool))
    expected_yield = torch.ones(len(pool))
    if pool.head and pool.scores:
        p = torch.from_numpy(pool.scores.probabilities).clamp(0.01, 0.99)
        trust = torch.tensor(pool.head.trust)
        spread = p * (1 - p)
        uncertainty = (spread / spread[: pool.uniform].mean(0)).mean(1)
        expected_yield = (1 - trust + trust * p / p[: pool.uniform].mean(0)).mean(1)
    unusual = share_of(count, _rarity(pool), batch.rng)
    posterior = _Posterior(batch, count)
    for _ in range(unusual):
        posterior.observe(batch.take_best(posterior.variance * expected_yield**_YIELD_EXPONENT, "unusual"))
    if unusual < count:
        weights = uncertainty[batch.references]
        covariance = posterior.covariance_with(batch.references) * weights
        for _ in range(count - unusual):
            # By how much reading each image would shrink the variance over the references.
            gain = torch.linalg.vector_norm(covariance, dim=1).square() / (posterior.variance + LABEL_NOISE)
            change = posterior.observe(batch.take_best(gain, "representative"))
            covariance.addr_(change, change[batch.references] * weights, alpha=-1)


def _rarity(pool: Pool) -> float:
    if not pool.head or not pool.scores:
        return 0.5
    prevalence = pool.scores.probabilities[: pool.uniform].mean(0)
    typical = 1 - prevalence.max() if pool.head.task.exclusive else prevalence.mean()
    return float(np.interp(typical, (_RARE, _COMMON), (1, 0)))


def _positives(pool: Pool) -> int:
    """With classes, images outside the commonest one."""
    present = pool.labels == PRESENT
    return int(present.any(1).sum() - (present.sum(0).max() if pool.head and pool.head.task.exclusive else 0))


class _Posterior:
    """The process's covariance over the pool, which needs no label: prior less `_rows.T @ _rows`."""

    def __init__(self, batch: Batch, room: int) -> None:
        self._vectors = batch.vectors
        covered, answered = batch.covered()
        # Distance from the typical image finds the first positives soonest. After that it mostly finds odd films.
        if _positives(batch.pool) >= _FIRST_POSITIVES:
            self._vectors = unit_vectors(self._vectors)
            covered = unit_vectors(covered)
        noise = torch.diag(LABEL_NOISE / answered.clamp_min(1e-3))  # a partly read image says less
        factor = torch.linalg.cholesky(similarity(covered, covered) + 1 + noise)
        self._used = len(covered)
        self._rows = torch.empty(self._used + room, len(self._vectors))
        self._rows[: self._used] = torch.linalg.solve_triangular(
            factor, similarity(covered, self._vectors).add_(1), upper=False
        )
        self.variance = 2 - torch.linalg.vector_norm(self._rows[: self._used], dim=0).square()

    def covariance_with(self, indices: Tensor) -> Tensor:
        rows = self._rows[: self._used]
        return (
            similarity(self._vectors, self._vectors[indices])
            .add_(1)
            .addmm_(rows.T, rows[:, indices], alpha=-1)
        )

    def observe(self, index: int) -> Tensor:
        change: Tensor = (
            self.covariance_with(torch.tensor([index]))[:, 0] / (self.variance[index] + LABEL_NOISE).sqrt()
        )
        self._rows[self._used] = change
        self._used += 1
        self.variance = self.variance - change.square()
        return change
