"""Any number of findings, each answered by itself."""

from collections.abc import Mapping, Sequence, Set

from radloop.schemas.labels import Answer
from radloop.task_types.votes import count_votes

EXCLUSIVE = False


def complete(answers: Mapping[str, Answer], findings: Sequence[str]) -> dict[str, Answer]:
    return dict(answers)


def carry_over(earlier: Mapping[str, Answer], given: Mapping[str, Answer]) -> dict[str, Answer]:
    return dict(earlier)


def consensus(opinions: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The answer of more than half of those who gave one; otherwise uncertain."""
    agreed = {}
    for finding, tally in count_votes(opinions).items():
        [(answer, count)] = tally.most_common(1)
        agreed[finding] = answer if 2 * count > tally.total() else Answer.UNCERTAIN
    return agreed


def merge(sources: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Each finding takes the best source that answered it."""
    merged: dict[str, str] = {}
    for source in sources:
        merged |= source
    return merged


def unsettled(findings: Set[str], adjudicated: Set[str]) -> Set[str]:
    return findings - adjudicated
