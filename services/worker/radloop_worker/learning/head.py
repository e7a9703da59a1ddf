"""A linear head with dropout and a learned logit variance (Kendall and Gal, 2017)."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from radloop_worker.learning.arrays import Floats, Vectors

PASSES = 20
DROPOUT = 0.2


@dataclass
class Scores:
    """Each is (images, findings). Both uncertainties are variances of the probability."""

    probabilities: Floats
    epistemic: Floats
    aleatoric: Floats

    @classmethod
    def empty(cls, images: int, findings: int) -> "Scores":
        return cls(*np.zeros((3, images, findings), np.float32))

    def __setitem__(self, rows: list[int] | slice, part: "Scores") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(part, field.name)

    @property
    def informativeness(self) -> Floats:
        """Eq. 8 of the class-aware GAN paper."""
        return self.epistemic + self.aleatoric

    def uncertainty_of(self, image: int) -> dict[str, float]:
        epistemic, aleatoric = float(self.epistemic[image].mean()), float(self.aleatoric[image].mean())
        return {"epistemic": epistemic, "aleatoric": aleatoric, "uncertainty": epistemic + aleatoric}


@dataclass(frozen=True)
class Head:
    """On x = (vector - mean) * scale: the logit is x @ weight + bias, and its noise has the
    standard deviation softplus(x @ noise_weight + noise_bias)."""

    mean: Floats  # (width,)
    scale: Floats
    weight: Floats  # (width, findings)
    bias: Floats  # (findings,)
    noise_weight: Floats
    noise_bias: Floats
    # (passes, width). Kept with the head, so that an image's result depends on nothing else.
    masks: NDArray[np.bool_]
    # (findings,) from 0 to 1: how far cross-validation supports picking by this finding's uncertainty.
    trust: Floats
    thresholds: Floats
    multiclass: bool

    def predict(self, vectors: Vectors) -> Scores:
        scores = Scores.empty(len(vectors), len(self.bias))
        for start in range(0, len(vectors), 4096):
            rows = slice(start, start + 4096)
            scores[rows] = self._predict(vectors[rows])
        return scores

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {field.name: np.array(getattr(self, field.name), order="C") for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> "Head":
        return cls(multiclass=bool(arrays.pop("multiclass")), **arrays)

    @cached_property
    def _all_passes(self) -> Tensor:
        """Dropping inputs is dropping rows of the weights, so every pass fits in one product."""
        kept = self.masks.T[:, :, None] / np.float32(1 - DROPOUT)
        passes = (self.weight[:, None, :] * kept).reshape(len(self.weight), -1)
        return torch.from_numpy(np.hstack([self.weight, self.noise_weight, passes]) * self.scale[:, None])

    def _predict(self, vectors: Vectors) -> Scores:
        centred = torch.from_numpy(vectors).float() - torch.tensor(self.mean)
        outputs = (centred @ self._all_passes).view(len(vectors), 2 + len(self.masks), -1)
        bias = torch.tensor(self.bias)
        noise = functional.softplus(outputs[:, 1] + torch.tensor(self.noise_bias))
        logits = outputs[:, 0] + bias
        link = (lambda x: x.softmax(-1)) if self.multiclass else torch.sigmoid
        # Three Gauss-Hermite points stand for the Gaussian noise on each logit.
        nodes, weights = torch.tensor([-(3**0.5), 0, 3**0.5]), torch.tensor([1, 4, 1]) / 6
        odds = torch.logit(link(logits), eps=1e-7) if self.multiclass else logits
        noisy = torch.sigmoid(odds[..., None] + noise[..., None] * nodes)
        mean = noisy @ weights
        aleatoric = (noisy - mean[..., None]).square() @ weights
        epistemic = link(outputs[:, 2:] + bias).var(1, correction=0)
        probabilities = mean / mean.sum(1, keepdim=True) if self.multiclass else mean
        return Scores(probabilities.numpy(), epistemic.numpy(), aleatoric.numpy())
