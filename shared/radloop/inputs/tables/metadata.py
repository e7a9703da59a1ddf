"""What rows say besides their labels: patients, splits, cohorts, views, hints and fields."""

from collections import Counter
from collections.abc import Callable
from pathlib import PureWindowsPath

from radloop.errors import Invalid
from radloop.inputs.patient_ids import patient_in_path, real_patient_id
from radloop.inputs.tables import cells as cell
from radloop.inputs.tables.columns import Columns
from radloop.inputs.tables.fields import read_field
from radloop.inputs.tables.rows import LONGEST_NAME, Row, Table
from radloop.schemas.base import fold
from radloop.schemas.imports import ProblemKind, Role, TableMapping
from radloop.schemas.labels import Answer
from radloop.schemas.patients import Split

_NO_COHORT = ("none", "-", "internal")


def read_patients(table: Table, columns: Columns, mapping: TableMapping) -> None:
    counts = Counter(row.patient for row in table.rows)
    real = {text for text in counts if real_patient_id(text) or _is_numbered_from_zero(text, counts)}
    stand_ins = {text for text in counts.keys() - real if text.isalnum() and not text.isalpha()}
    for row in table.rows:
        row.issuer = mapping.issuer or ""
        if cell.is_rounded(row.patient):
            reason = f"The patient id {row.patient} was rounded by a spreadsheet. Format its column as text."
            table.problems.append(row.problem(ProblemKind.PATIENT_ID, reason))
        elif row.patient in stand_ins:
            reason = f"The patient id {row.patient} stands for a missing one, so it joins no images."
            table.problems.append(row.problem(ProblemKind.PATIENT_ID, reason))
        elif row.patient in real or not (row.file or row.study):
            continue
        row.patient = ""
        row.folder = patient_in_path(row.file)
    for row, text in table.cells(columns, Role.ISSUER):
        row.issuer = text
    for row, text in table.cells(columns, Role.GROUP):
        row.group = text
    if any(row.folder for row in table.rows):
        table.result.notes.append("Rows with no patient id are grouped by the patient in their path.")


def _is_numbered_from_zero(patient: str, counts: Counter[str]) -> bool:
    """Patient 0 is real if patient 1 follows, and it has no more rows than a real one may."""
    if set(patient) != {"0"} or f"{patient[:-1]}1" not in counts:
        return False
    return counts[patient] <= max(10, *(rows for other, rows in counts.items() if other != patient))


def given_splits(mapping: TableMapping, columns: Columns, file_name: str) -> tuple[Split, ...]:
    """For every row: by the mapping, or by the name of a bare list of files, such as `test_list.txt`."""
    if mapping.split:
        return (Split(mapping.split),)
    try:
        return cell.splits_of(PureWindowsPath(file_name).stem) if len(columns.headings) == 1 else ()
    except Invalid:
        return ()


def read_facts(table: Table, columns: Columns, mapping: TableMapping, splits: tuple[Split, ...]) -> None:
    def each(role: Role, read: Callable[[Row, str], None]) -> None:
        for row, text in table.cells(columns, role):
            try:
                read(row, text)
            except Invalid as error:
                table.problems.append(row.problem(ProblemKind.BAD_VALUE, str(error)))

    def split(row: Row, text: str) -> None:
        row.splits = splits or cell.splits_of(text)
        if Split.EXTERNAL in row.splits:
            row.cohort = row.cohort or Split.EXTERNAL.value

    def cohort(row: Row, text: str) -> None:
        row.cohort = row.cohort if cell.is_blank(text) or fold(text) in _NO_COHORT else text[:LONGEST_NAME]

    def view(row: Row, text: str) -> None:
        row.view = row.view or cell.view_of(text)

    def synthetic(row: Row, text: str) -> None:
        row.synthetic = cell.holds_answers([text]) and cell.answer_of(text, "synthetic") is Answer.PRESENT

    hint = columns.at(Role.HINT)
    for row in table.rows:
        row.splits = splits
        row.cohort = mapping.cohort or (Split.EXTERNAL.value if Split.EXTERNAL in splits else "")
        row.hint = None if hint is None else cell.hint_of(row.line.cells[hint])
    each(Role.SPLIT, split)
    each(Role.COHORT, cohort)
    each(Role.VIEW, view)
    each(Role.SYNTHETIC, synthetic)
    _read_fields(table, columns)


def _read_fields(table: Table, columns: Columns) -> None:
    for at in columns.all(Role.FIELD):
        cells = [row.line.cells[at] for row in table.rows]
        try:
            kept = read_field(columns.headings[at], cells, table.vocabulary.findings)
        except Invalid as error:
            if not table.is_own_export:
                raise Invalid(str(error), columns=columns.describe()) from None
            table.result.notes.append(str(error))  # nobody asked for it to be kept
            continue
        table.result.fields[kept.name] = kept.type
        for row, text in zip(table.rows, cells, strict=True):
            if text in kept.values:
                row.fields = row.fields or {}
                row.fields[kept.name] = kept.values[text]
            elif not cell.is_blank(text):
                table.problems.append(
                    row.problem(ProblemKind.BAD_VALUE, f"{text[:60]!r} gives no {kept.type}.")
                )
