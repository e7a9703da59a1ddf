from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from radloop_worker.learning.arrays import (
    NOT_READ,
    PRESENT,
    UNCERTAIN,
    UNCERTAIN_WEIGHT,
    Floats,
    Labels,
    Mask,
)


@dataclass(frozen=True)
class Multilabel:
    """A sigmoid for each finding."""

    exclusive = False

    def loss_targets(self, labels: Labels) -> tuple[Floats, Floats]:
        """Present and absent are 1 and 0 at full weight. Uncertain pulls weakly towards one half."""
        uncertain = labels == UNCERTAIN
        targets = (labels == PRESENT) + uncertain / 2
        weights = np.select([labels == NOT_READ, uncertain], [0, UNCERTAIN_WEIGHT], 1)
        return targets.astype(np.float32), weights.astype(np.float32)

    def loss(self, logits: Tensor, targets: Tensor, positive_weight: Tensor | None = None) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            logits, targets, pos_weight=positive_weight, reduction="none"
        )

    def log_likelihood(self, probabilities: Tensor, targets: Tensor) -> Tensor:
        return targets * probabilities.log() + (1 - targets) * (1 - probabilities).log()

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def logits(self, probabilities: Tensor) -> Tensor:
        return probabilities.logit()

    def log_odds(self, logits: Tensor) -> Tensor:
        return logits

    def normalised(self, probabilities: Tensor) -> Tensor:
        return probabilities

    def reweighted(self, probabilities: Tensor, factors: Tensor) -> Tensor:
        scaled = probabilities * factors
        return scaled / (scaled + 1 - probabilities)

    def calls(self, probabilities: Floats, thresholds: Floats) -> Mask:
        return probabilities >= thresholds

    def with_answer(self, label: Labels, finding: int, code: int) -> Labels:
        changed = label.copy()
        changed[finding] = code
        return changed
