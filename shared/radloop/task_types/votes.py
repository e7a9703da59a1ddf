from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence


def count_votes(opinions: Sequence[Mapping[str, str]]) -> dict[str, Counter[str]]:
    """For each finding, how many readers gave each answer."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for opinion in opinions:
        for finding, answer in opinion.items():
            votes[finding][answer] += 1
    return votes
