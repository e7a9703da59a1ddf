"""Exactly one class for each image."""

from collections.abc import Mapping, Sequence, Set

from radloop.errors import Invalid
from radloop.schemas.labels import Answer
from radloop.task_types.votes import count_votes

EXCLUSIVE = True


def complete(answers: Mapping[str, Answer], findings: Sequence[str]) -> dict[str, Answer]:
    """The class that is present rules out the rest."""
    present = [finding for finding, answer in answers.items() if answer is Answer.PRESENT]
    if len(present) > 1:
        raise Invalid(f"Only one class can be present, not {' and '.join(present)}.")
    if present and Answer.UNCERTAIN in answers.values():
        raise Invalid("One class cannot be present while another is uncertain. Mark both as uncertain.")
    if all(answers.get(finding) is Answer.ABSENT for finding in findings):
        raise Invalid("Every class is absent, but one must be present or uncertain.")
    return (dict.fromkeys(findings, Answer.ABSENT) if present else {}) | dict(answers)


def carry_over(earlier: Mapping[str, Answer], given: Mapping[str, Answer]) -> dict[str, Answer]:
    """A retired class gives way to one that has now been chosen."""
    if Answer.PRESENT in given.values():
        return dict.fromkeys(earlier, Answer.ABSENT)
    if Answer.UNCERTAIN in given.values():
        return {
            name: Answer.UNCERTAIN if answer is Answer.PRESENT else answer for name, answer in earlier.items()
        }
    return dict(earlier)


def consensus(opinions: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The class that more than half chose. Without one, each that somebody considered stays uncertain."""
    votes = count_votes(opinions)
    for finding, tally in votes.items():
        if 2 * tally[Answer.PRESENT] > len(opinions):
            return dict.fromkeys(votes, Answer.ABSENT) | {finding: Answer.PRESENT}
    return {
        finding: Answer.ABSENT if set(tally) == {Answer.ABSENT} else Answer.UNCERTAIN
        for finding, tally in votes.items()
    }


def merge(sources: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The best source alone: mixing them could leave two classes present."""
    return dict(sources[-1]) if sources else {}


def unsettled(findings: Set[str], adjudicated: Set[str]) -> Set[str]:
    return set() if adjudicated else findings
