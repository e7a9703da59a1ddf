"""From the four label codes to what the loss sees."""

import numpy as np

from radloop_worker.learning.arrays import ABSENT, NOT_READ, PRESENT, UNCERTAIN, Floats, Labels

UNCERTAIN_WEIGHT = 0.25


def loss_targets(labels: Labels, *, multiclass: bool) -> tuple[Floats, Floats]:
    """Target probabilities and their weights, each (images, findings).

    Present and absent are 1 and 0 at full weight. Uncertain pulls weakly towards one half.
    Not read has no weight at all.
    """
    present, uncertain = labels == PRESENT, labels == UNCERTAIN
    if not multiclass:
        weights = np.select([labels == NOT_READ, uncertain], [0, UNCERTAIN_WEIGHT], 1)
        return (present + uncertain / 2).astype(np.float32), weights.astype(np.float32)
    # The class that is present; else those called uncertain; else those not ruled out.
    decided, doubted = present.any(1, keepdims=True), uncertain.any(1, keepdims=True)
    candidates = np.where(decided, present, np.where(doubted, uncertain, labels != ABSENT))
    weights = np.where(decided, 1, UNCERTAIN_WEIGHT * (labels != NOT_READ).any(1, keepdims=True))
    targets = candidates / np.maximum(candidates.sum(1, keepdims=True), 1)
    # A class that was added after an image was read has not been ruled out for it.
    weights = np.where(decided & (labels == NOT_READ), 0, weights)
    return targets.astype(np.float32), weights.astype(np.float32)
