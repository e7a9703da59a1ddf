"""Which findings a table is about, for where there is no project to say."""

from radloop.errors import Invalid
from radloop.inputs import label_table as table
from radloop.inputs.spreadsheets import read_sheet
from radloop.schemas.projects import EXPORT_COLUMNS, TaskType, fold_finding


def infer_findings(data: bytes) -> tuple[list[str], TaskType]:
    """The findings, and the type of task: multi-class if every image has exactly one of them."""
    sheet = read_sheet(
        data,
        lambda cells: table.find_column(cells, table.FILE_HEADINGS) is not None and sum(map(bool, cells)) > 1,
        "a column named `file`, and beside it `findings` or a column for each finding",
    )
    rows = [cells for _, cells in sheet.rows if cells != sheet.header]
    listed = table.find_column(sheet.header, table.FINDINGS_HEADINGS)
    if listed is not None:
        lists = [names for cells in rows if (names := table.split_names(cells[listed]))]
        spelling = {fold_finding(name): name for names in reversed(lists) for name in names}
        explicit_none = spelling.keys() & {"no finding", "no findings"}
        multiclass = len(spelling) > 1 and not explicit_none and all(len(names) == 1 for names in lists)
        findings = [spelling[key] for key in sorted(spelling) if multiclass or key not in table.NOTHING_FOUND]
    else:
        reserved = {*table.OTHER_HEADINGS, *map(table.heading, (*EXPORT_COLUMNS, *table.NOTHING_FOUND))}
        columns = [at for at, name in enumerate(sheet.header) if name and table.heading(name) not in reserved]
        findings = [sheet.header[at] for at in columns if table.holds_answers(cells[at] for cells in rows)]
        multiclass = False
    if not findings:
        raise Invalid(
            "The table names no finding. It needs a `findings` column, or columns of 1, 0, -1 and empty."
        )
    return findings, TaskType.MULTICLASS if multiclass else TaskType.MULTILABEL
