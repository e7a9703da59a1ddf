"""Checking answers against a project's findings, and between their names and their stored keys."""

from collections.abc import Iterable, Mapping

from radloop.errors import Invalid
from radloop.inputs.tables.vocabulary import Vocabulary
from radloop.schemas.labels import Answer
from radloop.schemas.projects import fold_finding
from radloop.tables.projects import Finding, Project


def find_finding(project: Project, name: str, *, or_retired: bool = False) -> Finding:
    for finding in project.all_findings if or_retired else project.findings:
        if finding.name == name or fold_finding(finding.name) == fold_finding(name):
            return finding
    raise Invalid(f"Unknown finding {name!r}. This project has: {', '.join(project.finding_names)}.")


def vocabulary_of(project: Project) -> Vocabulary:
    """How tables may name its findings."""
    in_use = {fold_finding(finding.name) for finding in project.all_findings}
    return Vocabulary(
        project.finding_names,
        project.task_rules,
        aliases={
            former: finding.name
            for finding in project.findings
            for former in finding.former_names
            if fold_finding(former) not in in_use
        },
        added_later=frozenset(finding.name for finding in project.findings if finding.added_after_labels),
    )


def answers_by_key(
    project: Project, given: Mapping[str, Answer], earlier: Mapping[str, str]
) -> dict[str, Answer]:
    """Check a request's answers, and key them as they are stored.

    A finding may have been retired while the case was open, so its answer is taken. One that the request
    leaves out keeps its `earlier` answer, unless another class has now been chosen.
    """
    named = {find_finding(project, name, or_retired=True).name: answer for name, answer in given.items()}
    if len(named) < len(given):
        raise Invalid("A finding is answered twice, under different spellings.")
    kept = answers_by_name(project.retired_findings, earlier)
    kept = {name: answer for name, answer in kept.items() if name not in named}
    named |= project.task_rules.carry_over(kept, named)
    named = project.task_rules.complete(named, list(dict.fromkeys([*project.finding_names, *named])))
    return {finding.key: named[finding.name] for finding in project.all_findings if finding.name in named}


def answers_by_name(findings: Iterable[Finding], answers: Mapping[str, str]) -> dict[str, Answer]:
    return {finding.name: Answer(answers[finding.key]) for finding in findings if finding.key in answers}
