"""BADGE (Ash et al., 2020): k-means++ seeding among the gradients that each image's likeliest labels would give."""

import numpy as np
import torch

from radloop_worker.learning.strategies.batch import Batch


def pick(batch: Batch, count: int) -> None:
    if not (head := batch.pool.head) or not (scores := batch.pool.scores):
        return
    p = torch.from_numpy(scores.probabilities)
    errors = p - (p == p.amax(1, keepdim=True) if head.task.exclusive else p > 0.5).float()
    # A gradient is error x vector. Its products factorise, so the gradients are never built.
    lengths = errors.square().sum(1) * batch.vectors.square().sum(1)
    distances = torch.full_like(lengths, torch.inf)
    merit = lengths.numpy()
    for _ in range(count):
        index = batch.take_best(merit, "uncertain")
        products = (errors @ errors[index]) * (batch.vectors @ batch.vectors[index])
        distances = torch.minimum(distances, (lengths + lengths[index] - 2 * products).clamp_min(1e-12))
        merit = distances.log().numpy() + batch.rng.gumbel(size=len(distances)).astype(np.float32)
