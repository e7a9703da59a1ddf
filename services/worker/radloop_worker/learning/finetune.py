"""Fine-tuning a whole backbone on the labels, in slices that can be stopped and taken up again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from radloop_worker.learning.arrays import Floats, Ids, Labels
from radloop_worker.learning.backbone import Backbone
from radloop_worker.learning.checkpoints import State, moments, nest, part, restore_moments
from radloop_worker.learning.errors import LearningError
from radloop_worker.learning.evaluation import Evaluator
from radloop_worker.learning.targets import loss_targets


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
HELD_OUT_SHARE = 0.15
_LEAST_CHECKS = 4
_HEAD_RATE, _CNN_RATE, _TRANSFORMER_RATE = 2e-3, 2e-4, 3e-5


class FineTuning:
    """`images` is (images, pixels, pixels). Early stopping watches training patients that are held
    out for it, which leaves the validation split untouched for judging the result."""

    def __init__(
        self,
        backbone: Backbone,
        images: NDArray[np.uint8],
        labels: Labels,
        patients: Ids,
        *,
        multiclass: bool,
        preset: Preset,
        seed: int,
    ) -> None:
        self.backbone, self.preset, self.seed, self.multiclass = backbone, preset, seed, multiclass
        self._images = images
        names = np.random.default_rng(seed).permutation(np.unique(patients))
        self.held_out = np.isin(patients, names[: math.ceil(HELD_OUT_SHARE * len(names))])
        self._rows = np.flatnonzero(~self.held_out)
        if len(self._rows) < preset.batch:
            raise LearningError(
                f"Fine-tuning needs more labels: {len(self._rows)} training images are too few."
            )
        self._judge = Evaluator(labels[self.held_out], patients[self.held_out], seed=seed, resamples=0)
        self._targets, self._weights = (
            torch.from_numpy(each).to(backbone.device) for each in loss_targets(labels, multiclass=multiclass)
        )
        prevalence = ((self._targets * self._weights).sum(0) + 1) / (self._weights.sum(0) + 2)
        # The square root of full balance, which lets a handful of positives rule the gradient.
        self._positive_weight = ((1 - prevalence) / prevalence).sqrt()

        self._classifier = nn.Linear(backbone.averages([images[0]]).shape[1], labels.shape[1]).to(
            backbone.device
        )
        nn.init.zeros_(self._classifier.weight)
        self._classifier.bias.data = (
            prevalence.log() if multiclass else prevalence.logit()
        ) + self._positive_weight.log()
        self._model = nn.ModuleDict({"backbone": backbone, "classifier": self._classifier})
        rate = _TRANSFORMER_RATE if hasattr(backbone.network, "pos_embed") else _CNN_RATE
        self._rates = (rate, _HEAD_RATE)
        groups = [{"params": backbone.parameters()}, {"params": self._classifier.parameters()}]
        self._optimiser = torch.optim.AdamW(groups, weight_decay=0.05)

        self.steps = max(min(preset.epochs * len(self._rows), preset.most_images_seen) // preset.batch, 1)
        self._per_epoch = len(self._rows) // preset.batch
        self._per_check = max(min(self._per_epoch, self.steps // _LEAST_CHECKS), 1)
        self.step = 0
        self.history: list[float] = []
        self._best: dict[str, Tensor] = {}

    def run(self) -> Iterator[bool]:
        """Yields after each step whether it ended in a check, the time to keep `state`. Ends on the best weights."""
        while (
            self.step < self.steps
            and len(self.history) - 1 - int(np.argmax(self.history or [0])) < self.preset.patience
        ):
            self._train_step()
            self.step += 1
            checked = self.step % self._per_check == 0 or self.step == self.steps
            if checked:
                self._check()
            yield checked
        self._model.load_state_dict(self._best)
        self._model.eval()

    @torch.no_grad()
    def logits(self, images: NDArray[np.uint8]) -> Floats:
        self._model.eval()
        size = self.backbone.batch_size
        parts = [
            self._forward(self.backbone.batch(list(images[at : at + size])))
            for at in range(0, len(images), size)
        ]
        logits = torch.cat(parts)
        return (logits.log_softmax(1) if self.multiclass else logits).cpu().numpy()

    def state(self) -> State:
        state = nest("adam", moments(self._optimiser)) | nest("now", self._model.state_dict())
        state |= nest("best", self._best)
        return state | {
            "step": torch.tensor(self.step),
            "history": torch.tensor(self.history, dtype=torch.float64),
        }

    def restore(self, state: State) -> None:
        self._model.load_state_dict(part("now", state))
        self._best, self.step, self.history = (
            part("best", state),
            int(state["step"]),
            state["history"].tolist(),
        )
        restore_moments(self._optimiser, part("adam", state))

    def _train_step(self) -> None:
        # Everything random follows from the seed and the step, so a resumed run is the same run.
        epoch, place = divmod(self.step, self._per_epoch)
        size = self.preset.batch
        rows = np.random.default_rng([self.seed, epoch]).permutation(self._rows)[
            place * size : (place + 1) * size
        ]
        batch = augment(
            self.backbone.batch(list(self._images[rows])),
            np.random.default_rng([self.seed, epoch, place + 1]),
            self.preset.mirror,
        )
        done = self.step / self.steps
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = (
                rate * min((self.step + 1) / (0.05 * self.steps + 1), 1) * (1 + math.cos(math.pi * done)) / 2
            )
        self._model.train()
        loss = self._loss(self._forward(batch), rows)
        if not loss.isfinite():
            raise LearningError("Fine-tuning diverged: its loss is no longer a number.")
        self._optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call,unused-ignore]
        nn.utils.clip_grad_norm_(self._model.parameters(), 5.0)
        self._optimiser.step()

    def _forward(self, batch: Tensor) -> Tensor:
        with self.backbone.autocast():
            features = self.backbone.maps(batch)[-1]
        logits: Tensor = self._classifier(features.float().mean((2, 3)))
        return logits

    def _loss(self, logits: Tensor, rows: Ids) -> Tensor:
        targets, weights = self._targets[rows], self._weights[rows]
        if self.multiclass:
            return -(weights * self._positive_weight * targets * logits.log_softmax(1)).sum(1).mean()
        return functional.binary_cross_entropy_with_logits(
            logits, targets, weights, pos_weight=self._positive_weight
        )

    def _check(self) -> None:
        """By macro AUC. The loss breaks ties, and decides while too few positives are held out."""
        rows = np.flatnonzero(self.held_out)
        logits = np.concatenate(
            [self.logits(self._images[some]) for some in np.array_split(rows, len(rows) // 512 + 1)]
        )
        aucs = self._judge.aucs(logits)
        loss = self._loss(torch.from_numpy(logits).to(self.backbone.device), rows)
        self.history.append(float(np.mean(list(aucs.values()) or 0)) - 1e-4 * float(loss))
        if int(np.argmax(self.history)) == len(self.history) - 1:
            self._best = {
                name: value.detach().cpu().clone() for name, value in self._model.state_dict().items()
            }


def augment(batch: Tensor, rng: np.random.Generator, mirror: bool) -> Tensor:
    """Turn up to 10 degrees, scale and shift up to 10%, and change gamma and contrast."""
    angle, zoom, right, down, gamma, contrast, side = torch.tensor(
        rng.uniform(-1, 1, (7, len(batch))), dtype=torch.float32
    ).to(batch.device)
    cos, sin = (f(angle * math.radians(10)) * (1 + 0.1 * zoom) for f in (torch.cos, torch.sin))
    flip = side.sign() if mirror else torch.ones_like(side)
    affine = torch.stack([cos * flip, -sin, 0.1 * right, sin * flip, cos, 0.1 * down], 1).view(-1, 2, 3)
    moved = functional.grid_sample(
        batch, functional.affine_grid(affine, list(batch.shape), align_corners=False), align_corners=False
    )
    toned = (moved / 255) ** (0.2 * gamma).exp().view(-1, 1, 1, 1)
    return torch.clamp(255 * (0.5 + (toned - 0.5) * (1 + 0.15 * contrast).view(-1, 1, 1, 1)), 0, 255)
