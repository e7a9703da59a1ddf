"""The rule of multi-class projects, the same for readers and for tables."""

from collections.abc import Mapping, Sequence

from radloop.errors import Invalid
from radloop.schemas.labels import Answer


def complete(
    answers: Mapping[str, Answer], findings: Sequence[str], *, multiclass: bool
) -> dict[str, Answer]:
    """In a multi-class project, the class that is present rules out the rest."""
    if not multiclass:
        return dict(answers)
    present = [finding for finding, answer in answers.items() if answer is Answer.PRESENT]
    if len(present) > 1:
        raise Invalid(f"Only one class can be present, not {' and '.join(present)}.")
    if present and Answer.UNCERTAIN in answers.values():
        raise Invalid("One class cannot be present while another is uncertain. Mark both as uncertain.")
    if all(answers.get(finding) is Answer.ABSENT for finding in findings):
        raise Invalid("Every class is absent, but one must be present or uncertain.")
    return (dict.fromkeys(findings, Answer.ABSENT) if present else {}) | dict(answers)
