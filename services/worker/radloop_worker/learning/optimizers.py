"""Adam, its learning rate and weight averaging, in forms that a CUDA graph can replay."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


def adam(
    weights: Iterable[Tensor],
    rate: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    decay: float = 0.0,
) -> Optimizer:
    """The weights must be on their device already."""
    weights = list(weights)
    graphed = weights[0].is_cuda
    lr = torch.tensor(rate, device=weights[0].device) if graphed else rate
    return torch.optim.AdamW(weights, lr, betas, weight_decay=decay, fused=True, capturable=graphed)


def optimizer_step(loss: Tensor, *optimizers: Optimizer, clip: float | None = None) -> None:
    """Only these optimizers' weights get gradients, so the other player's cost nothing."""
    weights = [each for optimizer in optimizers for each in optimizer.param_groups[0]["params"]]
    torch.autograd.backward(loss, inputs=weights)
    if clip:
        nn.utils.clip_grad_norm_(weights, clip)
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()


def cosine_decay(optimizer: Optimizer, rate: float, done: float) -> None:
    [group] = optimizer.param_groups
    now = rate * (1 + math.cos(math.pi * done)) / 2
    group["lr"] = group["lr"].fill_(now) if group["capturable"] else now


@torch.no_grad()
def update_ema(average: nn.Module, network: nn.Module, step: int, half_life: float) -> None:
    """Move an exponential average of the weights. Its memory ramps up, so that it forgets the first steps."""
    share = 1 - 0.5 ** (1 / max(min(half_life, 0.05 * step), 1e-3))
    kept, now = (
        [each for each in (*module.parameters(), *module.buffers()) if each.is_floating_point()]
        for module in (average, network)
    )
    torch._foreach_lerp_(kept, now, share)
