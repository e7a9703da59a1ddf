"""Which findings a table is about, for where there is no project to say."""

from radloop.inputs.tables.cells import holds_answers
from radloop.inputs.tables.columns import Columns
from radloop.inputs.tables.files import read_sheet
from radloop.inputs.tables.headings import is_known
from radloop.inputs.tables.vocabulary import NOTHING_FOUND, Vocabulary
from radloop.schemas.imports import Role, TableMapping
from radloop.schemas.projects import TaskType, fold_finding
from radloop.task_types import multilabel


def infer_findings(data: bytes) -> tuple[list[str], TaskType]:
    """The findings, and the type of task: multi-class if every image has exactly one of them."""
    sheet = read_sheet(data, is_known)
    unnamed = Vocabulary(["\0"], multilabel)  # it has one finding, which no cell can name
    columns = Columns(sheet, unnamed, TableMapping())
    multiclass = False
    if (listed := columns.at(Role.FINDINGS)) is not None:
        lists = [names for line in sheet.lines if (names := unnamed.names_in(line.cells[listed]))]
        spelling = {fold_finding(name): name for names in reversed(lists) for name in names}
        explicit_none = spelling.keys() & {"no finding", "no findings"}
        multiclass = len(spelling) > 1 and not explicit_none and all(len(names) == 1 for names in lists)
        findings = [spelling[key] for key in sorted(spelling) if multiclass or key not in NOTHING_FOUND]
    else:
        findings = [
            sheet.header[at]
            for at in sorted((*columns.unused(), *columns.findings))
            if sheet.header[at] and holds_answers(line.cells[at] for line in sheet.lines)
        ]
    if not findings:
        raise columns.refusal(
            "The table names no finding. It needs a `findings` column, or columns of 1, 0 and -1."
        )
    return findings, TaskType.MULTICLASS if multiclass else TaskType.MULTILABEL
