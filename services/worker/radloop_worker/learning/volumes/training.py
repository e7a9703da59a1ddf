"""Training the two networks, one after the other, on the same patients."""

import math
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from radloop_worker.learning.arrays import PRESENT, Ids, Labels
from radloop_worker.learning.cuda_graphs import Losses
from radloop_worker.learning.device import autocast
from radloop_worker.learning.errors import LearningError
from radloop_worker.learning.optimizers import adam, cosine_decay
from radloop_worker.learning.task_types import TaskType
from radloop_worker.learning.training import Stage, Training
from radloop_worker.learning.volumes.networks import Ensemble, Layout
from radloop_worker.learning.volumes.presets import Preset
from radloop_worker.learning.volumes.vote import Vote

# A few dozen volumes need more steps than their epochs come to.
_SMALLEST_EPOCH = 200


class EnsembleTraining(Training):
    """`cubes` are at the first of the layout's sides. `may_mirror` is for cut-outs, which have no left or right."""

    def __init__(
        self,
        cubes: NDArray[np.uint8],
        labels: Labels,
        patients: Ids,
        layout: Layout,
        preset: Preset,
        device: torch.device,
        seed: int,
        *,
        task: TaskType,
        may_mirror: bool,
    ) -> None:
        super().__init__(device, seed)
        self.cubes = cubes
        self.labels = labels
        self.preset = preset
        self.task = task
        self.may_mirror = may_mirror
        self.sampling_probabilities = oversampling(labels, patients, task=task)
        self._targets, self._weights = (
            torch.from_numpy(each).to(device) for each in task.loss_targets(labels)
        )
        self.model = self.networks["model"] = Ensemble(layout).to(device)
        self.model.mean.fill_(float(np.mean([each.mean() for each in cubes])) / 255)
        seen = min(
            preset.epochs * max(len(cubes), _SMALLEST_EPOCH), preset.most_voxels_seen / layout.sides[0] ** 3
        )
        self._steps = math.ceil(seen / preset.batch)
        self.stages = []
        for at, (network, side) in enumerate(zip(self.model.networks, layout.sides, strict=True)):
            self.optimizers[str(at)] = adam(network.parameters(), preset.rate)
            title = f"Training network {at + 1} of 2, at {side} voxels a side"
            self.stages.append(Stage(title, self._steps, partial(self._step, at), side**3))

    def vote(self) -> Vote:
        logits = np.stack([self.model.logits(each) for each in self.cubes])
        return Vote.fit(logits, self.labels, task=self.task)

    def accumulate(self, at: int, cubes: Tensor, rows: Tensor, at_once: int) -> Tensor:
        """Leaves the gradient of the batch's mean loss in network `at`, having held only `at_once` of it in memory."""
        network = self.model.networks[at].train()
        total = torch.zeros((), device=self.device)
        network.zero_grad()
        for start in range(0, len(rows), at_once):
            some = rows[start : start + at_once]
            with autocast(self.device):
                logits = network(self.model.centred(cubes[start : start + at_once]))
            loss = (self._weights[some] * self.task.loss(logits, self._targets[some])).sum() / len(rows)
            torch.autograd.backward(loss)
            total += loss.detach()
        network.eval()
        return total

    def _step(self, at: int, step: int, rng: np.random.Generator) -> Losses:
        preset = self.preset
        optimizer = self.optimizers[str(at)]

        def learn(cubes: Tensor, rows: Tensor, moves: Tensor) -> Losses:
            cubes = cubes[:, None].float()
            loss = self.accumulate(
                at, cubes if preset.as_published else moved(cubes, moves), rows, preset.at_once
            )
            optimizer.step()
            optimizer.zero_grad()
            return {f"network {at + 1}": loss}

        rows = rng.choice(len(self.cubes), preset.batch, p=self.sampling_probabilities)
        if not preset.as_published:
            cosine_decay(optimizer, preset.rate * min(20 * (step + 1) / self._steps, 1), step / self._steps)
        moves = random_moves(rng, len(rows), mirror=self.may_mirror)
        return self.on_device(learn, torch.from_numpy(self.cubes[rows]), torch.from_numpy(rows), moves)


def oversampling(labels: Labels, patients: Ids, *, task: TaskType) -> NDArray[np.float64]:
    """Each volume's chance in a draw: every class alike, and within a class every patient alike."""
    having = labels == PRESENT
    classes = [each for each in (*having.T, *([] if task.exclusive else [~having.any(1)])) if each.any()]
    if len(classes) < 2:
        raise LearningError(
            "The 3D ensemble needs labelled training volumes of two classes. Read more first."
        )
    sampling_probabilities = np.zeros(len(labels))
    for members in classes:
        names, patient, scans = np.unique(patients[members], return_inverse=True, return_counts=True)
        sampling_probabilities[members] += 1 / scans[patient] / len(names)
    shares: NDArray[np.float64] = sampling_probabilities / sampling_probabilities.sum()
    return shares


def random_moves(rng: np.random.Generator, count: int, *, mirror: bool) -> Tensor:
    """Turn about the long axis, and shift. It neither scales nor blurs: size and density are signs of disease."""
    angle = rng.uniform(-1, 1, count) * (math.pi if mirror else math.radians(10))
    affine = np.zeros((count, 3, 4), np.float32)
    affine[:, 0, 0] = affine[:, 1, 1] = np.cos(angle)
    affine[:, 0, 1] = -np.sin(angle)
    affine[:, 1, 0] = np.sin(angle)
    affine[:, 2, 2] = 1
    if mirror:
        affine *= rng.choice([-1, 1], (count, 3, 1))
    affine[:, :, 3] = rng.uniform(-0.1, 0.1, (count, 3))
    return torch.from_numpy(affine)


def moved(cubes: Tensor, moves: Tensor) -> Tensor:
    grid = functional.affine_grid(moves, list(cubes.shape), align_corners=False)
    return functional.grid_sample(cubes, grid, "nearest", align_corners=False)
