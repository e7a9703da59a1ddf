"""A strategy chooses among a fair sample of a large pool, and the most uncertain and most hinted of the rest."""

import numpy as np

from radloop_worker.learning.arrays import Floats, Ids
from radloop_worker.learning.head import Scores

_SAMPLED = 15_000
_SHORTLISTED = 2_500


def shortlist(pool: Ids, hints: Floats, scores: Scores | None, count: int) -> tuple[Ids, int]:
    """`pool` is in random order. Returns some of it, and how many of those, from the start, are the sample."""
    sample, rest = np.split(pool, [max(_SAMPLED, count)])
    merits = [hints, *([scores.informativeness.sum(1)] if scores else [])]
    best = np.unique([rest[np.argsort(-merit[rest])[:_SHORTLISTED]] for merit in merits])
    return np.concatenate([sample, best]), len(sample)
