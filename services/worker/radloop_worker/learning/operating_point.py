"""What a user acts on, beside AUC: the calls at a threshold, and whether the probabilities mean what they say."""

import numpy as np

from radloop_worker.learning.arrays import ABSENT, PRESENT, Floats, Labels

_BINS = 10


def operating_figures(probabilities: Floats, labels: Labels, threshold: float) -> dict[str, float]:
    """Of one finding. `calibration_error` is the expected one (ECE), over equally wide bins of probability."""
    decided = np.isin(labels, (PRESENT, ABSENT))
    probabilities = probabilities[decided]
    present = labels[decided] == PRESENT
    called = probabilities >= threshold
    errors = probabilities - present
    bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(int)
    return {
        "sensitivity": float(called[present].mean()),
        "specificity": float((~called[~present]).mean()),
        "brier_score": float(np.square(errors).mean()),
        "calibration_error": float(np.abs(np.bincount(bins, errors)).sum() / len(errors)),
    }
