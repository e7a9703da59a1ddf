"""The classifier on top of frozen vectors, with dropout and a learned logit variance (Kendall and Gal, 2017)."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from radloop_worker.learning.arrays import Floats, Mask, Vectors
from radloop_worker.learning.kernel import similarity_of_unit_vectors, unit_vectors
from radloop_worker.learning.task_types import TaskType

PASSES = 20
DROPOUT = 0.2
_AT_ONCE = 1024  # so that their features stay in the processor's cache


@dataclass
class Scores:
    """Each is (images, findings). `epistemic` and `aleatoric` are variances of the probability."""

    probabilities: Floats
    epistemic: Floats
    aleatoric: Floats
    # Mutual information between the label and the dropout mask.
    disagreement: Floats

    @classmethod
    def empty(cls, images: int, findings: int) -> "Scores":
        return cls(*np.zeros((4, images, findings), np.float32))

    def __getitem__(self, rows: Any) -> "Scores":
        return Scores(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: Any, part: "Scores") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(part, field.name)

    @property
    def informativeness(self) -> Floats:
        """Eq. 8 of the class-aware GAN paper."""
        return self.epistemic + self.aleatoric

    def uncertainty_of(self, image: int) -> dict[str, float]:
        epistemic = float(self.epistemic[image].mean())
        aleatoric = float(self.aleatoric[image].mean())
        return {"epistemic": epistemic, "aleatoric": aleatoric, "uncertainty": epistemic + aleatoric}


@dataclass(frozen=True)
class Head:
    """A linear layer on an image's similarities to the `inducing_points`; without any, on its vector less `centre`.

    The logit's noise has the standard deviation softplus(noise_bias + noise_slope * novelty),
    where novelty is 1 less the similarity to the nearest inducing point.
    """

    inducing_points: Vectors
    centre: Floats  # (width,)
    weight: Floats  # (features, findings)
    bias: Floats  # (findings,), as are the next four
    noise_slope: Floats
    noise_bias: Floats
    # From 0 to 1: how far cross-validation supports picking by this finding's uncertainty.
    trust: Floats
    thresholds: Floats
    # (passes, features). Kept with the head, so that an image's result depends on nothing else.
    masks: Mask
    task: TaskType

    def predict(self, vectors: Vectors) -> Scores:
        scores = Scores.empty(len(vectors), len(self.bias))
        for start in range(0, len(vectors), _AT_ONCE):
            rows = slice(start, start + _AT_ONCE)
            scores[rows] = self._predict(torch.tensor(vectors[rows]).float())
        return scores

    def probabilities(self, vectors: Tensor) -> Tensor:
        """Without the passes, for where only the answer is wanted."""
        features, noise = self._features(
            vectors, unit_vectors(torch.tensor(self.inducing_points))
        )  # export cannot cache
        return noisy_probabilities(
            features @ torch.tensor(self.weight) + torch.tensor(self.bias), noise, self.task
        )[0]

    def calls(self, probabilities: Floats) -> Mask:
        return self.task.calls(probabilities, self.thresholds)

    @cached_property
    def _unit_inducing_points(self) -> Tensor:
        return unit_vectors(torch.tensor(self.inducing_points))

    @cached_property
    def _all_passes(self) -> Tensor:
        """Dropping features is dropping rows of the weights, so every pass fits in one product."""
        kept = np.vstack([np.ones(len(self.weight), np.float32), self.masks / np.float32(1 - DROPOUT)])
        return torch.from_numpy((self.weight[:, None, :] * kept.T[:, :, None]).reshape(len(self.weight), -1))

    def _features(self, vectors: Tensor, inducing_points: Tensor) -> tuple[Tensor, Tensor]:
        """And the standard deviation of each logit's noise."""
        if len(self.inducing_points):
            features = similarity_of_unit_vectors(unit_vectors(vectors), inducing_points)
            novelty = 1 - features.amax(1, keepdim=True)
        else:
            features = vectors - torch.tensor(self.centre)
            novelty = torch.zeros_like(vectors[:, :1])
        return features, functional.softplus(
            torch.tensor(self.noise_bias) + torch.tensor(self.noise_slope) * novelty
        )

    def _predict(self, vectors: Tensor) -> Scores:
        features, noise = self._features(vectors, self._unit_inducing_points)
        logits = (features @ self._all_passes).view(len(vectors), 1 + PASSES, -1) + torch.tensor(self.bias)
        probabilities, aleatoric = noisy_probabilities(logits[:, 0], noise, self.task)
        passes = self.task.probabilities(logits[:, 1:])
        disagreement = entropy(passes.mean(1), self.task) - entropy(passes, self.task).mean(1)
        return Scores(
            *(each.numpy() for each in (probabilities, passes.var(1, correction=0), aleatoric, disagreement))
        )


def noisy_probabilities(logits: Tensor, noise: Tensor, task: TaskType) -> tuple[Tensor, Tensor]:
    """The mean and variance of each probability under its logit's Gaussian noise, by three Gauss-Hermite points."""
    nodes = torch.tensor([-(3**0.5), 0, 3**0.5])
    weights = torch.tensor([1 / 6, 4 / 6, 1 / 6])
    noisy = torch.sigmoid(task.log_odds(logits)[..., None] + noise[..., None] * nodes)
    mean = (noisy * weights).sum(-1)
    variance = ((noisy - mean[..., None]).square() * weights).sum(-1)
    return task.normalised(mean), variance


def entropy(probabilities: Tensor, task: TaskType) -> Tensor:
    """Each finding's part of it; they add up to the image's."""
    p = probabilities.clamp(1e-7, 1 - 1e-7)
    return -task.log_likelihood(p, p)
