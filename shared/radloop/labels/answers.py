"""Checking answers against a project's findings, and between their names and their stored keys."""

from collections.abc import Mapping

from radloop.errors import Invalid
from radloop.labels.classes import complete
from radloop.labels.schemas import Answer
from radloop.projects.orm import Finding, Project
from radloop.projects.schemas import fold_finding


def find_finding(project: Project, name: str) -> Finding:
    for finding in project.findings:
        if finding.name == name or fold_finding(finding.name) == fold_finding(name):
            return finding
    raise Invalid(f"Unknown finding {name!r}. This project has: {', '.join(project.finding_names)}.")


def answers_by_key(project: Project, given: Mapping[str, Answer]) -> dict[str, Answer]:
    """Check a request's answers, and key them as they are stored."""
    named = {find_finding(project, name).name: answer for name, answer in given.items()}
    if len(named) < len(given):
        raise Invalid("A finding is answered twice, under different spellings.")
    named = complete(named, project.finding_names, multiclass=project.multiclass)
    return {finding.key: named[finding.name] for finding in project.findings if finding.name in named}


def answers_by_name(project: Project, answers: Mapping[str, str]) -> dict[str, Answer]:
    return {
        finding.name: Answer(answers[finding.key]) for finding in project.findings if finding.key in answers
    }
