"""Networks and optimizers as one flat table of tensors, which is all that safetensors can hold."""

from collections.abc import Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.optim import Optimizer

State = dict[str, Tensor]
T = TypeVar("T")


def add_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> State:
    """Copies, so that training can go on while they are written."""
    return {
        f"{prefix}.{name}": value.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, value in tensors.items()
    }


def strip_prefix(prefix: str, state: Mapping[str, T]) -> dict[str, T]:
    start = f"{prefix}."
    return {name.removeprefix(start): value for name, value in state.items() if name.startswith(start)}


def optimizer_state(optimizer: Optimizer) -> State:
    kept = optimizer.state_dict()["state"]
    return {f"{index}.{name}": value for index, each in kept.items() for name, value in each.items()}


def restore_optimizer_state(optimizer: Optimizer, state: State) -> None:
    """Each is laid out in memory as its weights are, which the fused optimizers take for granted."""
    weights = [each for group in optimizer.param_groups for each in group["params"]]
    kept: dict[int, dict[str, Any]] = {}
    for key, value in state.items():
        index, name = key.split(".")
        kept.setdefault(int(index), {})[name] = torch.empty_like(
            weights[int(index)] if value.dim() else value
        ).copy_(value)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": kept})
