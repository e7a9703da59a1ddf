"""The one path from any generator to the readers: screen, then rank by Eq. 8."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from radloop_worker.learning.arrays import Floats, Grey, Labels, Vectors
from radloop_worker.learning.generators.goals import Goal
from radloop_worker.learning.generators.screening import Fault, Screen
from radloop_worker.learning.head import Head, Scores


@dataclass
class Candidate:
    image: Grey
    # Which real image it was made from, or is nearest to, among those that the generator was given.
    source: int
    target: Labels  # (findings,)
    seed: int
    # What was asked of the source, where a classifier is to confirm that it came about.
    goal: Goal | None = None
    faults: list[Fault] = field(default_factory=list)
    informativeness: float = 0.0
    vector: Vectors | None = None


def equation_8(scores: Scores) -> Floats:
    merit: Floats = scores.informativeness.sum(1)
    return merit


@dataclass
class Selector:
    """`head` has had no part in training the generator, which could fool any classifier that had."""

    embed: Callable[[Sequence[Grey]], Vectors]
    head: Head
    # Without it faults are noted, and the image is kept all the same.
    enforce: bool = True
    merit: Callable[[Scores], Floats] = equation_8
    generated: int = 0
    faults: Counter[Fault] = field(default_factory=Counter)

    def screen(self, candidates: list[Candidate], screen: Screen) -> list[Candidate]:
        self.generated += len(candidates)
        for candidate in candidates:
            candidate.faults = screen.faults(candidate.image)
            self.faults.update(candidate.faults)
        return self._passing(candidates)

    def rank(self, candidates: list[Candidate]) -> list[Candidate]:
        """The most informative first, without those that did not become what was asked."""
        if not candidates:
            return []
        vectors = self.embed([candidate.image for candidate in candidates])
        scores = self.head.predict(vectors)
        for candidate, vector, merit, calls in zip(
            candidates, vectors, self.merit(scores), self.head.calls(scores.probabilities), strict=True
        ):
            candidate.vector = vector
            candidate.informativeness = float(merit)
            if candidate.goal and calls[candidate.goal.finding] != candidate.goal.present:
                candidate.faults.append(Fault.FAILED_TRANSFER)
                self.faults[Fault.FAILED_TRANSFER] += 1
        return sorted(self._passing(candidates), key=lambda candidate: -candidate.informativeness)

    def _passing(self, candidates: list[Candidate]) -> list[Candidate]:
        return [candidate for candidate in candidates if not (self.enforce and candidate.faults)]


def new_seeds(rng: np.random.Generator, count: int) -> list[int]:
    """Small enough to survive JSON."""
    seeds: list[int] = rng.integers(2**48, size=count).tolist()
    return seeds
