"""The training loop: named stages of steps, which can be stopped and taken up again."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from radloop_worker.learning.checkpoints import (
    State,
    add_prefix,
    optimizer_state,
    restore_optimizer_state,
    strip_prefix,
)
from radloop_worker.learning.cuda_graphs import GraphedStep, Losses
from radloop_worker.learning.errors import LearningError

# Takes the step's number within its stage, and returns the losses to plot.
Step = Callable[[int, np.random.Generator], Losses]
# A stored generator serves until its training images have grown by this factor.
RETRAIN_GROWTH = 2
_CURVE_POINTS = 100
# No healthy run comes near this. A critic whose penalty has stopped holding it passes it within a few steps.
_RUNAWAY = 1e6
# Reading a loss waits for the GPU, so the next batch could not be prepared meanwhile.
_STEPS_BETWEEN_READINGS = 16


@dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    step: Step
    # Of one step, against the other stages'. Only for telling progress and time.
    cost: float = 1.0


class _StepLosses(NamedTuple):
    step: int
    names: list[str]
    values: Tensor


class Training:
    """Everything random follows from the seed and the step, so a resumed run is the same run."""

    stages: list[Stage]

    def __init__(self, device: torch.device, seed: int) -> None:
        self.device = device
        self.seed = seed
        self.step = 0
        self.networks = nn.ModuleDict()
        self.optimizers: dict[str, Optimizer] = {}
        # Anything else that later steps depend on.
        self.kept: State = {}
        self.notes: dict[str, Any] = {}
        self._losses: dict[str, list[float]] = {}
        self._unread: list[_StepLosses] = []
        self._running: Step | None = None
        self._graphed: dict[Step | None, GraphedStep] = {}
        torch.manual_seed(seed)

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    @property
    def cost(self) -> float:
        return sum(stage.cost * stage.steps for stage in self.stages)

    @property
    def progress(self) -> float:
        costs = np.cumsum([0, *(stage.cost * stage.steps for stage in self.stages)])
        return float(np.interp(self.step, self._starts, costs) / self.cost)

    def run(self) -> Iterator[Stage]:
        """Yields after each step."""
        for stage, first in zip(self.stages, self._starts, strict=False):
            self._running = stage.step
            while self.step < first + stage.steps:
                rng = np.random.default_rng([self.seed, self.step])
                torch.manual_seed(int(rng.integers(2**62)))
                losses = stage.step(self.step - first, rng)
                self.step += 1
                if losses:
                    self._unread.append(
                        _StepLosses(self.step, list(losses), torch.stack([*losses.values()]).detach())
                    )
                if len(self._unread) == _STEPS_BETWEEN_READINGS or self.step == first + stage.steps:
                    self._read_losses()
                yield stage
        self._graphed = {}

    def on_device(self, function: Callable[..., Losses], *inputs: Tensor) -> Losses:
        """The part of a stage's step that a GPU replays. Only the latest graph is kept, since each holds its memory."""
        if self._running not in self._graphed:
            self._graphed = {self._running: GraphedStep(self.device)}
        return self._graphed[self._running](function, *inputs)

    def curves(self) -> dict[str, list[float]]:
        """Each loss, averaged over equal runs of steps."""
        self._read_losses()
        return {
            name: [float(run.mean()) for run in np.array_split(values, min(len(values), _CURVE_POINTS))]
            for name, values in self._losses.items()
        }

    def state(self) -> State:
        self._read_losses()
        state = add_prefix("networks", self.networks.state_dict()) | add_prefix("kept", self.kept)
        for name, optimizer in self.optimizers.items():
            state |= add_prefix(f"optimizers.{name}", optimizer_state(optimizer))
        losses = {name: torch.tensor(values) for name, values in self._losses.items()}
        notes = torch.tensor(list(json.dumps(self.notes).encode()), dtype=torch.uint8)
        place = {"step": torch.tensor(self.step), "starts": torch.tensor(self._starts)}
        return state | add_prefix("losses", losses) | place | {"notes": notes}

    def restore(self, state: State) -> None:
        """With a smaller batch the stages have more steps, and it goes on from the same share of the same stage."""
        self.networks.load_state_dict(strip_prefix("networks", state))
        for name, optimizer in self.optimizers.items():
            restore_optimizer_state(optimizer, strip_prefix(f"optimizers.{name}", state))
        self._losses = {name: values.tolist() for name, values in strip_prefix("losses", state).items()}
        self.step = round(float(np.interp(int(state["step"]), state["starts"].numpy(), self._starts)))
        self.kept = strip_prefix("kept", state)
        self.notes = json.loads(state["notes"].numpy().tobytes())

    @property
    def _starts(self) -> list[int]:
        """The first step of each stage, and the end."""
        return [0, *accumulate(stage.steps for stage in self.stages)]

    def _read_losses(self) -> None:
        for step, names, values in self._unread:
            for name, value in zip(names, values.tolist(), strict=True):
                if not abs(value) < _RUNAWAY:
                    raise LearningError(
                        f"Training diverged at step {step:,}: the {name} loss became {value:.3g}. "
                        "Nothing was published. Try again, or with another preset."
                    )
                self._losses.setdefault(name, []).append(value)
        self._unread = []
