"""The generators' and the 3D ensemble's loop: named stages of steps, which can be stopped and taken up again."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from radloop_worker.learning.checkpoints import State, moments, nest, part, restore_moments
from radloop_worker.learning.errors import LearningError

Losses = dict[str, Tensor]
# A stored generator serves until its training images have grown by this factor.
RETRAIN_GROWTH = 2
_CURVE_POINTS = 100
# No healthy run comes near this. A critic whose penalty has stopped holding it passes it within a few steps.
_RUNAWAY = 1e6


@dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    # Takes the step's number within the stage, and returns the losses to plot.
    step: Callable[[int, np.random.Generator], Losses]
    # Of one step, against the other stages'. Only for telling progress and time.
    cost: float = 1.0


class Training:
    """Everything random follows from the seed and the step, so a resumed run is the same run."""

    stages: list[Stage]

    def __init__(self, seed: int) -> None:
        self.seed, self.step = seed, 0
        self.networks = nn.ModuleDict()
        self.optimisers: dict[str, Optimizer] = {}
        # Anything else that later steps depend on.
        self.kept: State = {}
        self.notes: dict[str, Any] = {}
        self._losses: dict[str, list[float]] = {}
        torch.manual_seed(seed)

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    @property
    def cost(self) -> float:
        return sum(stage.cost * stage.steps for stage in self.stages)

    @property
    def progress(self) -> float:
        starts = np.cumsum([0, *(stage.steps for stage in self.stages)])
        done = (
            stage.cost * min(max(self.step - start, 0), stage.steps)
            for stage, start in zip(self.stages, starts, strict=False)
        )
        return float(sum(done) / self.cost)

    def run(self) -> Iterator[Stage]:
        """Yields after each step."""
        first = 0
        for stage in self.stages:
            while self.step < first + stage.steps:
                rng = np.random.default_rng([self.seed, self.step])
                torch.manual_seed(int(rng.integers(2**62)))
                for name, loss in stage.step(self.step - first, rng).items():
                    value = float(loss.detach())
                    if not abs(value) < _RUNAWAY:
                        raise LearningError(
                            f"Training diverged at step {self.step + 1:,}: the {name} loss became {value:.3g}. "
                            "Nothing was published. Try again, or with another preset."
                        )
                    self._losses.setdefault(name, []).append(value)
                self.step += 1
                yield stage
            first += stage.steps

    def curves(self) -> dict[str, list[float]]:
        """Each loss, averaged over equal runs of steps."""
        return {
            name: [float(run.mean()) for run in np.array_split(values, min(len(values), _CURVE_POINTS))]
            for name, values in self._losses.items()
        }

    def state(self) -> State:
        state = nest("networks", self.networks.state_dict()) | nest("kept", self.kept)
        for name, optimiser in self.optimisers.items():
            state |= nest(f"optimisers.{name}", moments(optimiser))
        losses = {name: torch.tensor(values) for name, values in self._losses.items()}
        notes = torch.tensor(list(json.dumps(self.notes).encode()), dtype=torch.uint8)
        return state | nest("losses", losses) | {"step": torch.tensor(self.step), "notes": notes}

    def restore(self, state: State) -> None:
        self.networks.load_state_dict(part("networks", state))
        for name, optimiser in self.optimisers.items():
            restore_moments(optimiser, part(f"optimisers.{name}", state))
        self._losses = {name: values.tolist() for name, values in part("losses", state).items()}
        self.step, self.kept = int(state["step"]), part("kept", state)
        self.notes = json.loads(state["notes"].numpy().tobytes())


def descend(optimiser: Optimizer, loss: Tensor) -> None:
    """Only this optimiser's weights get gradients, so the other player's cost nothing."""
    optimiser.zero_grad()
    torch.autograd.backward(
        loss, inputs=[each for group in optimiser.param_groups for each in group["params"]]
    )
    optimiser.step()


def anneal(optimiser: Optimizer, rate: float, done: float) -> None:
    for group in optimiser.param_groups:
        group["lr"] = rate * (1 + math.cos(math.pi * done)) / 2


@torch.no_grad()
def follow(average: nn.Module, network: nn.Module, step: int, half_life: float) -> None:
    """Move an exponential average of the weights. Its memory ramps up, so that it forgets the first steps."""
    share = 1 - 0.5 ** (1 / max(min(half_life, 0.05 * step), 1e-3))
    for kept, now in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
        kept.lerp_(now, share) if kept.is_floating_point() else kept.copy_(now)
