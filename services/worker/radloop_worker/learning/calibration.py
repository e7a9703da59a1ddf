"""From held-out scores to probabilities, and the logit noise, by Kendall and Gal's loss."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from radloop_worker.learning.head import noisy_probabilities
from radloop_worker.learning.task_types import TaskType

# Priors, which decide the matter until there are labels enough. Scores come in units of their own spread.
_NOISE_PRIOR = -1.0
_PENALTIES = {"shared slope": 0.5, "slope": 4.0, "bias": 0.25, "noise": 2.0}


def calibrate(
    scores: Tensor, novelty: Tensor, targets: Tensor, weights: Tensor, *, task: TaskType
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each finding's slope, which is positive so that the ranking stays; its bias; and its noise's slope and bias."""
    findings = scores.shape[1]
    prevalence = ((targets * weights).sum(0) + 0.5) / (weights.sum(0) + 1)
    prior = task.logits(prevalence)
    shared = torch.zeros(1, requires_grad=True)
    own = torch.zeros(4, findings, requires_grad=True)
    penalties = torch.tensor([_PENALTIES[name] for name in ("slope", "bias", "noise", "noise")])[:, None]

    def parameters() -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return (shared + own[0]).clamp(max=5).exp(), prior + own[1], own[2], _NOISE_PRIOR + own[3]

    def loss() -> Tensor:
        slope, bias, noise_slope, noise_bias = parameters()
        noise = functional.softplus(noise_bias + noise_slope * novelty[:, None])
        # Their Eq. 12: the probability is averaged over the noise before its logarithm is taken.
        p = noisy_probabilities(scores * slope + bias, noise, task)[0].clamp(1e-6, 1 - 1e-6)
        likelihood = task.log_likelihood(p, targets)
        penalty = _PENALTIES["shared slope"] * shared.square().sum() + (penalties * own.square()).sum()
        return penalty / 2 - (weights * likelihood).sum()

    minimise(loss, [shared, own], steps=30)
    slope, bias, noise_slope, noise_bias = (each.detach() for each in parameters())
    return slope, bias, noise_slope, noise_bias


def minimise(loss: Callable[[], Tensor], parameters: list[Tensor], steps: int) -> None:
    optimizer = torch.optim.LBFGS(
        parameters, max_iter=steps, history_size=10, line_search_fn="strong_wolfe", tolerance_change=1e-3
    )

    def step() -> Tensor:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    optimizer.step(step)
