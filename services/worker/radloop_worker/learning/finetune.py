"""Fine-tuning a whole backbone on the labels."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from radloop_worker.learning.arrays import Floats, Ids, Labels
from radloop_worker.learning.backbone import Backbone
from radloop_worker.learning.checkpoints import add_prefix, strip_prefix
from radloop_worker.learning.cuda_graphs import Losses
from radloop_worker.learning.errors import LearningError
from radloop_worker.learning.evaluation import Evaluator
from radloop_worker.learning.optimizers import adam, cosine_decay, optimizer_step
from radloop_worker.learning.task_types import TaskType
from radloop_worker.learning.training import Stage, Training


@dataclass(frozen=True)
class Preset:
    pixels: int
    batch: int
    epochs: int
    most_images_seen: int
    patience: int  # checks without improvement before it stops
    mirror: bool = False  # a mirrored chest has situs inversus


PRESETS = {
    "smoke": Preset(pixels=112, batch=8, epochs=2, most_images_seen=128, patience=2),
    "demo": Preset(pixels=112, batch=16, epochs=4, most_images_seen=600, patience=3),
    "cpu": Preset(pixels=224, batch=16, epochs=8, most_images_seen=10_000, patience=3),
    "gpu": Preset(pixels=448, batch=32, epochs=20, most_images_seen=2_000_000, patience=4),
    "paper": Preset(pixels=224, batch=32, epochs=30, most_images_seen=5_000_000, patience=5, mirror=True),
}
EARLY_STOPPING_SHARE = 0.15
_LEAST_CHECKS = 4
_HEAD_RATE = 2e-3
_CNN_RATE = 2e-4
_TRANSFORMER_RATE = 3e-5


class FineTuning(Training):
    """`images` is (images, pixels, pixels). Early stopping watches training patients that are held
    out for it, which leaves the validation split untouched for judging the result."""

    def __init__(
        self,
        backbone: Backbone,
        images: NDArray[np.uint8],
        labels: Labels,
        patients: Ids,
        *,
        task: TaskType,
        preset: Preset,
        seed: int,
    ) -> None:
        super().__init__(backbone.device, seed)
        self.backbone = backbone
        self.preset = preset
        self.task = task
        self._images = images
        names = np.random.default_rng(seed).permutation(np.unique(patients))
        self.early_stopping_set = np.isin(patients, names[: math.ceil(EARLY_STOPPING_SHARE * len(names))])
        self._rows = np.flatnonzero(~self.early_stopping_set)
        if len(self._rows) < preset.batch:
            raise LearningError(
                f"Fine-tuning needs more labels: {len(self._rows)} training images are too few."
            )
        self._evaluator = Evaluator(
            labels[self.early_stopping_set], patients[self.early_stopping_set], seed=seed, resamples=0
        )
        self._targets, self._weights = (
            torch.from_numpy(each).to(backbone.device) for each in task.loss_targets(labels)
        )
        prevalence = ((self._targets * self._weights).sum(0) + 1) / (self._weights.sum(0) + 2)
        # The square root of full balance, which lets a handful of positives rule the gradient.
        self._positive_weight = ((1 - prevalence) / prevalence).sqrt()

        self._classifier = nn.Linear(backbone.averages([images[0]]).shape[1], labels.shape[1]).to(
            backbone.device
        )
        nn.init.zeros_(self._classifier.weight)
        self._classifier.bias.data = task.logits(prevalence) + self._positive_weight.log()
        self.networks.update({"backbone": backbone, "classifier": self._classifier})
        rate = _TRANSFORMER_RATE if hasattr(backbone.network, "pos_embed") else _CNN_RATE
        self._rates = {"backbone": rate, "classifier": _HEAD_RATE}
        self.optimizers = {name: adam(self.networks[name].parameters(), decay=0.05) for name in self._rates}

        # A check follows each epoch. Their number does not depend on the batch, which a retry may halve.
        seen = min(preset.epochs * len(self._rows), preset.most_images_seen)
        self._checks = max(math.ceil(seen / len(self._rows)), _LEAST_CHECKS)
        self._per_check = max(seen // self._checks // preset.batch, 1)
        self.notes["history"] = []
        self.stages = []
        for check in range(self._checks):
            title = f"Fine-tuning: round {check + 1} of at most {self._checks}"
            self.stages += [
                Stage(title, self._per_check, self._train_step),
                Stage(title, 1, self._check, self.early_stopping_set.sum() / preset.batch / 3),
            ]

    @property
    def history(self) -> list[float]:
        """The score of each check so far."""
        return list(self.notes["history"])

    @property
    def steps_checked(self) -> int:
        return len(self.history) * self._per_check

    @torch.no_grad()
    def logits(self, images: NDArray[np.uint8]) -> Floats:
        self.networks.eval()
        size = self.backbone.batch_size
        parts = [
            self._forward(self.backbone.batch(list(images[at : at + size])))
            for at in range(0, len(images), size)
        ]
        logits = torch.cat(parts)
        # A class's logit means nothing by itself, and AUC ranks images by it.
        return (logits.log_softmax(1) if self.task.exclusive else logits).cpu().numpy()

    def _train_step(self, step: int, rng: np.random.Generator) -> Losses:
        step = self.steps_checked + step
        steps = self._checks * self._per_check
        size = self.preset.batch
        epoch, place = divmod(step, len(self._rows) // size)
        rows = np.random.default_rng([self.seed, 0, epoch]).permutation(self._rows)[place * size :][:size]
        warmed_up = min((step + 1) / (0.05 * steps + 1), 1)
        for name, rate in self._rates.items():
            cosine_decay(self.optimizers[name], rate * warmed_up, step / steps)
        images = torch.from_numpy(self._images[rows])
        return self.on_device(self._learn, images, torch.from_numpy(rows), random_changes(rng, size))

    def _learn(self, images: Tensor, rows: Tensor, changes: Tensor) -> Losses:
        self.networks.train()
        batch = augment(images[:, None].float(), changes, mirror=self.preset.mirror)
        optimizer_step(loss := self._loss(self._forward(batch), rows), *self.optimizers.values(), clip=5.0)
        return {"classification": loss}

    def _forward(self, batch: Tensor) -> Tensor:
        with self.backbone.autocast():
            features = self.backbone.maps(batch)[-1]
        logits: Tensor = self._classifier(features.float().mean((2, 3)))
        return logits

    def _loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        """The mean over answers: an image gives one if its findings are exclusive, and else one for each."""
        losses = self._weights[rows] * self.task.loss(logits, self._targets[rows], self._positive_weight)
        return losses.sum(1).mean() if self.task.exclusive else losses.mean()

    def _check(self, *_: Any) -> Losses:
        """By macro AUC. The loss breaks ties, and decides while too few positives are held out."""
        rows = np.flatnonzero(self.early_stopping_set)
        logits = np.concatenate(
            [self.logits(self._images[some]) for some in np.array_split(rows, len(rows) // 512 + 1)]
        )
        aucs = self._evaluator.aucs(logits)
        loss = self._loss(*(torch.from_numpy(each).to(self.device) for each in (logits, rows)))
        history = self.notes["history"]
        history.append(float(np.mean(list(aucs.values()) or 0)) - 1e-4 * float(loss))
        since_best = len(history) - 1 - int(np.argmax(history))
        if not since_best:
            self.kept = add_prefix("best", self.networks.state_dict())
        if since_best == self.preset.patience or len(history) == self._checks:
            self.networks.load_state_dict(strip_prefix("best", self.kept))
            self.step = self.steps - 1
        return {}


def random_changes(rng: np.random.Generator, count: int) -> Tensor:
    """(7, count), from -1 to 1: how `augment` is to change each image."""
    return torch.from_numpy(rng.uniform(-1, 1, (7, count))).float()


def augment(batch: Tensor, changes: Tensor, *, mirror: bool) -> Tensor:
    """Rotate up to 10 degrees, scale and shift up to 10%, and change gamma and contrast.

    `batch` is (images, 1, side, side), from 0 to 255.
    """
    angle, zoom = changes[:2]
    right, down = changes[2:4]
    gamma, contrast = changes[4:6]
    cos, sin = (f(angle * math.radians(10)) * (1 + 0.1 * zoom) for f in (torch.cos, torch.sin))
    flip = changes[6].sign() if mirror else torch.ones_like(angle)
    affine = torch.stack([cos * flip, -sin, 0.1 * right, sin * flip, cos, 0.1 * down], 1).view(-1, 2, 3)
    moved = functional.grid_sample(
        batch, functional.affine_grid(affine, list(batch.shape), align_corners=False), align_corners=False
    )
    toned = (moved / 255) ** (0.2 * gamma).exp().view(-1, 1, 1, 1)
    return torch.clamp(255 * (0.5 + (toned - 0.5) * (1 + 0.15 * contrast).view(-1, 1, 1, 1)), 0, 255)
