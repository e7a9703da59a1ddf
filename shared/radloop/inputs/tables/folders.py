"""Labels from the names of the folders that images lie in."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import PureWindowsPath

from radloop.inputs.tables.rows import Row, Table
from radloop.inputs.tables.sheet import Line
from radloop.inputs.tables.vocabulary import NO_FINDING, Vocabulary
from radloop.schemas.images import FileResult
from radloop.schemas.imports import ProblemKind
from radloop.schemas.labels import Answer


def folder_label(path: str, vocabulary: Vocabulary) -> str | None:
    """The nearest folder that is named after a finding."""
    for folder in reversed(PureWindowsPath(path).parent.parts):
        if label := vocabulary.finding(folder) or (vocabulary.says_nothing_found(folder) and NO_FINDING):
            return label
    return None


def table_from_folders(results: Iterable[FileResult], vocabulary: Vocabulary) -> Table:
    """As with a list of findings, what the folders do not name is absent. Copies in two folders give two findings."""
    table = Table(vocabulary)
    copies = defaultdict(list)
    for number, result in enumerate(results, 1):
        if result.image_id:
            copies[result.image_id].append((number, result.file, folder_label(result.file, vocabulary)))
    named = {label for paths in copies.values() for *_, label in paths}
    covered = [each for each in vocabulary.findings if each in named or each not in vocabulary.added_later]
    for image_id, paths in copies.items():
        number, path, _ = paths[0]
        line = Line(number, [])
        labels = {label for *_, label in paths if label}
        if not labels:
            reason = "No folder above it is named after a finding."
            table.problems.append(line.problem(ProblemKind.UNKNOWN_FINDING, path, reason))
        elif len(labels) > 1 and (vocabulary.rules.EXCLUSIVE or not labels <= set(covered)):
            reason = f"Its copies lie in folders that disagree: {', '.join(sorted(labels))}."
            table.problems.append(line.problem(ProblemKind.DISAGREEMENT, path, reason))
        else:
            answers = {name: Answer.PRESENT if name in labels else Answer.ABSENT for name in covered}
            answers = vocabulary.rules.complete(answers, vocabulary.findings)
            table.rows.append(Row(line, str(image_id), answers=answers))
    table.result.rows = len(copies)
    return table
