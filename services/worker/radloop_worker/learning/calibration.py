"""From held-out scores to probabilities, and the logit noise, by Kendall and Gal's loss."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from radloop_worker.learning.head import noisy_probabilities
from radloop_worker.learning.task_types import TaskType

# Priors, which decide the matter until there are labels enough. Scores come in units of their own spread.
_NOISE_PRIOR = -1.0
_PENALTIES = {"shared slope": 0.5, "slope": 4.0, "bias": 0.25, "noise": 2.0}


class Calibration(NamedTuple):
    """Each is (findings,). The logit is slope * score + bias, and `Head` says how the noise follows novelty."""

    slope: Tensor  # positive, so that the ranking stays
    bias: Tensor
    noise_slope: Tensor
    noise_bias: Tensor


def calibrate(
    scores: Tensor, novelty: Tensor, targets: Tensor, weights: Tensor, *, task: TaskType
) -> Calibration:
    """`novelty` is (images,), and the others are (images, findings)."""
    findings = scores.shape[1]
    prevalence = ((targets * weights).sum(0) + 0.5) / (weights.sum(0) + 1)
    prior = task.logits(prevalence)
    shared = torch.zeros(1, requires_grad=True)
    own = torch.zeros(4, findings, requires_grad=True)
    penalties = torch.tensor([_PENALTIES[name] for name in ("slope", "bias", "noise", "noise")])[:, None]

    def parameters() -> Calibration:
        return Calibration(
            slope=(shared + own[0]).clamp(max=5).exp(),
            bias=prior + own[1],
            noise_slope=own[2],
            noise_bias=_NOISE_PRIOR + own[3],
        )

    def loss() -> Tensor:
        fitted = parameters()
        noise = functional.softplus(fitted.noise_bias + fitted.noise_slope * novelty[:, None])
        # Their Eq. 12: the probability is averaged over the noise before its logarithm is taken.
        p = noisy_probabilities(scores * fitted.slope + fitted.bias, noise, task)[0].clamp(1e-6, 1 - 1e-6)
        likelihood = task.log_likelihood(p, targets)
        penalty = _PENALTIES["shared slope"] * shared.square().sum() + (penalties * own.square()).sum()
        return penalty / 2 - (weights * likelihood).sum()

    minimise(loss, [shared, own], steps=30)
    return Calibration(*(each.detach() for each in parameters()))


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
