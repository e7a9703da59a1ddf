"""Agreement beyond chance. Each image is a mapping from reader to answer, with two entries or more."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean

Ratings = Sequence[Mapping[int, Hashable]]


def observed_agreement(images: Ratings) -> float:
    return fmean(
        sum(count * (count - 1) for count in Counter(answers.values()).values())
        / (len(answers) * (len(answers) - 1))
        for answers in images
    )


def cohen(images: Ratings) -> float | None:
    """For the same two readers throughout; chance follows each one's own rates."""
    first, second = (Counter(answers[reader] for answers in images) for reader in images[0])
    return _kappa(images, sum(first[answer] * second[answer] for answer in first) / len(images) ** 2)


def fleiss(images: Ratings) -> float | None:
    """Each image weighs the same, however many read it."""
    shares: dict[Hashable, float] = {}
    for answers in images:
        for answer in answers.values():
            shares[answer] = shares.get(answer, 0) + 1 / len(answers) / len(images)
    return _kappa(images, sum(share**2 for share in shares.values()))


def _kappa(images: Ratings, chance: float) -> float | None:
    return None if chance > 1 - 1e-9 else (observed_agreement(images) - chance) / (1 - chance)
