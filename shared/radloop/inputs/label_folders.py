"""Labels from the names of the folders that images lie in."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePosixPath

from radloop.inputs.label_table import NOTHING_FOUND, Row, Table
from radloop.schemas.base import RowProblem
from radloop.schemas.images import FileResult
from radloop.schemas.labels import Answer
from radloop.schemas.projects import fold_finding
from radloop.task_types import TaskRules

_NOTHING = "No Finding"


def folder_labeller(findings: Sequence[str], rules: TaskRules) -> Callable[[str], str | None]:
    """Gives a path's nearest folder that is named after a finding."""
    known = {} if rules.EXCLUSIVE else dict.fromkeys(NOTHING_FOUND, _NOTHING)
    known |= {fold_finding(finding): finding for finding in findings}

    def label_of(path: str) -> str | None:
        folders = map(fold_finding, reversed(PurePosixPath(path.replace("\\", "/")).parent.parts))
        return next((known[folder] for folder in folders if folder in known), None)

    return label_of


def table_from_folders(results: Iterable[FileResult], findings: Sequence[str], rules: TaskRules) -> Table:
    """As with a list of findings, what the folders do not name is absent. Copies in two folders give two findings."""
    label_of = folder_labeller(findings, rules)
    table = Table()
    copies = defaultdict(list)
    for number, result in enumerate(results, 1):
        if result.image_id:
            copies[result.image_id].append((number, result.file))
    for image_id, paths in copies.items():
        number, path = paths[0]
        labels = {label for _, each in paths if (label := label_of(each))}
        if not labels:
            table.problems.append(
                RowProblem(row=number, file=path, reason="No folder above it is named after a finding.")
            )
        elif len(labels) > 1 and (rules.EXCLUSIVE or not labels <= set(findings)):
            reason = f"Its copies lie in folders that disagree: {', '.join(sorted(labels))}."
            table.problems.append(RowProblem(row=number, file=path, reason=reason))
        else:
            answers = {name: Answer.PRESENT if name in labels else Answer.ABSENT for name in findings}
            table.rows.append(Row(number, str(image_id), "", "", answers))
    return table
