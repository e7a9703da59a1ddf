from dataclasses import dataclass

import numpy as np
from torch import Tensor

from radloop_worker.learning.arrays import (
    ABSENT,
    NOT_READ,
    PRESENT,
    UNCERTAIN,
    UNCERTAIN_WEIGHT,
    Floats,
    Labels,
    Mask,
)


@dataclass(frozen=True)
class Multiclass:
    """One softmax over the classes."""

    exclusive = True

    def loss_targets(self, labels: Labels) -> tuple[Floats, Floats]:
        """The class that is present; else those called uncertain; else those not ruled out."""
        present = labels == PRESENT
        uncertain = labels == UNCERTAIN
        decided = present.any(1, keepdims=True)
        open_classes = np.where(uncertain.any(1, keepdims=True), uncertain, labels != ABSENT)
        candidates = np.where(decided, present, open_classes)
        targets = candidates / np.maximum(candidates.sum(1, keepdims=True), 1)
        weights = np.where(decided, 1, UNCERTAIN_WEIGHT * (labels != NOT_READ).any(1, keepdims=True))
        # A class that was added after an image was read has not been ruled out for it.
        weights = np.where(decided & (labels == NOT_READ), 0, weights)
        return targets.astype(np.float32), weights.astype(np.float32)

    def loss(self, logits: Tensor, targets: Tensor, positive_weight: Tensor | None = None) -> Tensor:
        losses = -targets * logits.log_softmax(-1)
        return losses if positive_weight is None else positive_weight * losses

    def log_likelihood(self, probabilities: Tensor, targets: Tensor) -> Tensor:
        return targets * probabilities.log()

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def logits(self, probabilities: Tensor) -> Tensor:
        return probabilities.log()

    def log_odds(self, logits: Tensor) -> Tensor:
        shares = logits.softmax(-1).clamp(1e-7, 1 - 1e-7)
        return shares.log() - (1 - shares).log()

    def normalised(self, probabilities: Tensor) -> Tensor:
        return probabilities / probabilities.sum(-1, keepdim=True)

    def reweighted(self, probabilities: Tensor, factors: Tensor) -> Tensor:
        return self.normalised(probabilities * factors)

    def calls(self, probabilities: Floats, thresholds: Floats) -> Mask:
        """The class that is furthest above its threshold, so a rare one need not outweigh a common one."""
        lift = probabilities / thresholds.clip(1e-6)
        called: Mask = lift == lift.max(1, keepdims=True)
        return called

    def with_answer(self, label: Labels, finding: int, code: int) -> Labels:
        changed = np.full_like(label, ABSENT)
        changed[finding] = code
        return changed
