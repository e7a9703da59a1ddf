"""Which images to read next.

Ranking by uncertainty alone loses to random picks wherever the model is weak or the labels noisy.
So a pick is drawn in proportion to Eq. 8, and only for findings that the model is shown to know;
every other pick is uniform.
"""

import numpy as np
from numpy.typing import NDArray

from radloop_worker.learning.arrays import Floats, Ids
from radloop_worker.learning.head import Scores

_MOST_INFORMED = 0.8


def select_images(
    scores: Scores, trust: Floats, patients: Ids, count: int, rng: np.random.Generator
) -> tuple[Ids, NDArray[np.bool_]]:
    """Up to `count` indices into the pool, best first, and for each whether the model chose it."""
    if not len(patients):
        return np.zeros(0, np.int64), np.zeros(0, np.bool_)
    informativeness = scores.informativeness.astype(np.float64)
    by_model = _MOST_INFORMED * (informativeness / (informativeness.mean(0) + 1e-30)) @ trust / len(trust)
    weights = by_model + (1 - _MOST_INFORMED * trust.mean())
    order = np.argsort(rng.exponential(size=len(weights)) / weights)  # weighted, without replacement
    chosen = one_per_patient_first(order, patients)[:count]
    return chosen, rng.random(len(chosen)) < by_model[chosen] / weights[chosen]


def one_per_patient_first(order: Ids, patients: Ids) -> Ids:
    """Follow-up films nearly coincide, so each patient's second image comes after everyone's first."""
    _, first = np.unique(patients[order], return_index=True)
    is_first = np.zeros(len(order), np.bool_)
    is_first[first] = True
    return np.concatenate([order[is_first], order[~is_first]])
