"""Greedy kernel coverage: MaxHerding (Bae et al., 2024), and Uncertainty Herding (Bae et al., 2025).

The kernel's bandwidth is fixed. Shrinking it to the closest labelled pair, as the second paper
does, fails on follow-up films of one patient, which nearly coincide.
"""

import torch
from torch import Tensor

from radloop_worker.learning.kernel import similarity
from radloop_worker.learning.strategies.batch import Batch


def pick_by_coverage(batch: Batch, count: int) -> None:
    _herd(batch, count, torch.ones(len(batch.references)))


def pick_by_uncertain_coverage(batch: Batch, count: int) -> None:
    if scores := batch.pool.scores:
        p = torch.from_numpy(scores.probabilities)[batch.references]
        _herd(batch, count, (p * (1 - p)).sum(1))
    else:
        pick_by_coverage(batch, count)


def _herd(batch: Batch, count: int, weights: Tensor) -> None:
    references = batch.vectors[batch.references]
    covered, answered = batch.covered()
    reach = similarity(batch.vectors, references)
    coverage = torch.cat(
        [similarity(covered, references) * answered[:, None], torch.zeros(1, len(references))]
    ).amax(0)
    for _ in range(count):
        index = batch.take_best((reach - coverage).clamp_min_(0) @ weights, "representative")
        coverage = torch.maximum(coverage, reach[index])
