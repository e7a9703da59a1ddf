"""What each row of a table says, as far as that can be told without the project's images."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath

from radloop.errors import Invalid
from radloop.inputs.patient_ids import patient_in_path, real_patient_id
from radloop.inputs.tables import cells as cell
from radloop.inputs.tables.boxes import BoxReader, DrawnBox
from radloop.inputs.tables.columns import BOX_ROLES_AND_FRAME, Columns, pairs
from radloop.inputs.tables.fields import FieldValue, read_field
from radloop.inputs.tables.files import read_sheet
from radloop.inputs.tables.headings import KEY_ROLES, is_known
from radloop.inputs.tables.labels import LABEL_ROLES, Answers, LabelReader, Said
from radloop.inputs.tables.own_exports import without_superseded_reads
from radloop.inputs.tables.sheet import Line, Problem
from radloop.inputs.tables.vocabulary import NO_FINDING, OTHER_FINDING, Vocabulary
from radloop.schemas.base import fold
from radloop.schemas.imports import ImportKind, ProblemKind, Role, TableMapping, TableResult
from radloop.schemas.labels import Answer
from radloop.schemas.patients import Split

_FACTS = (Role.GROUP, Role.SPLIT, Role.COHORT, Role.VIEW, Role.HINT, Role.FIELD)
_NO_COHORT = ("none", "-", "internal")
_LONGEST_NAME = 100


@dataclass(slots=True)
class Row:
    """Empty text says nothing."""

    line: Line
    file: str
    study: str = ""
    patient: str = ""
    issuer: str = ""
    reader: str = ""
    # Where no id is given: rows with the same path as far as a patient's folder, or the same number in an export.
    folder: str = ""
    group: str = ""
    # Of the rows that one reader gives an image, the first has the answers of them all.
    answers: Answers | None = None
    boxes: list[DrawnBox] | None = None
    splits: tuple[Split, ...] = ()  # those that it allows
    cohort: str = ""
    view: str = ""
    hint: float | None = None
    synthetic: bool = False
    fields: dict[str, FieldValue] | None = None

    @property
    def name(self) -> str:
        return self.file or self.study or self.patient

    def problem(self, kind: ProblemKind, reason: str) -> Problem:
        return self.line.problem(kind, self.name, reason)


@dataclass
class Table:
    vocabulary: Vocabulary
    rows: list[Row] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    # How it was read: its columns, names, sheets, fields and notes.
    result: TableResult = field(default_factory=TableResult)
    kind: ImportKind = ImportKind.LABELS
    is_own_export: bool = False

    def has(self, *roles: Role) -> bool:
        return any(column.role in roles for column in self.result.columns)


def read_table(
    data: bytes,
    vocabulary: Vocabulary,
    mapping: TableMapping | None = None,
    *,
    kind: ImportKind = ImportKind.LABELS,
    file_name: str = "",
) -> Table:
    """A row whose labels cannot be understood is reported, and still says the rest."""
    mapping = mapping or TableMapping()
    vocabulary = _with_renames(vocabulary, mapping)
    sheet = read_sheet(data, lambda text: is_known(text) or bool(vocabulary.finding(text)), mapping.sheet)
    columns = Columns(without_superseded_reads(sheet), vocabulary, mapping)
    if not columns.has(*KEY_ROLES):
        raise columns.refusal("No column names the image. Map one to `file`, `study` or `patient`.")
    boxes = BoxReader(columns, mapping)
    table = Table(vocabulary, kind=kind, is_own_export=columns.is_own_export)
    if kind is ImportKind.BOXES:
        boxes.check()
        columns.keep_only((*KEY_ROLES, Role.READER, Role.FINDINGS, Role.FINDING, *BOX_ROLES_AND_FRAME))
    _read_keys(table, columns, mapping)
    only_boxes = boxes.has_boxes and all(boxes.has_box(row.line.cells) for row in table.rows)
    covers = [_finding(vocabulary, name) for name in mapping.covers]
    labels = LabelReader(columns, ignore_unknown=mapping.ignore_unknown, covers=covers, only_boxes=only_boxes)
    result = table.result
    if kind is ImportKind.BOXES:
        _read_boxes(table, boxes, mapping)
    else:
        splits = _given_splits(mapping, columns, file_name)
        _check_says_something(columns, has_constant=bool(splits or mapping.cohort))
        _read_patients(table, columns, mapping)
        _read_labels(table, labels)
        _read_facts(table, columns, mapping, splits)
        _report_unknown_columns(table, columns, mapping)
        result.notes += labels.notes()
    result.holds = [ImportKind.LABELS] * (not only_boxes) + [ImportKind.BOXES] * boxes.has_boxes
    result.columns = columns.describe()
    result.ignored_columns = [each.heading for each in result.columns if each.role is Role.IGNORE]
    result.names = labels.names()
    result.sheets = sheet.choices
    result.notes += sheet.notes
    result.rows = len(sheet.lines)
    return table


def _finding(vocabulary: Vocabulary, name: str) -> str:
    if finding := vocabulary.finding(name):
        return finding
    raise Invalid(f"Unknown finding {name!r}. This project has: {', '.join(vocabulary.findings)}.")


def _with_renames(vocabulary: Vocabulary, mapping: TableMapping) -> Vocabulary:
    special = {fold(each): each for each in (NO_FINDING, OTHER_FINDING)}
    aliases = dict(vocabulary.aliases)
    for option in mapping.rename:
        meanings = {
            name: vocabulary.finding(right) or special.get(fold(right)) for name, right in pairs(option)
        }
        if not (known := {name: meaning for name, meaning in meanings.items() if meaning}):
            choices = ", ".join((*vocabulary.findings, *special.values()))
            raise Invalid(f"{option!r} is not NAME=FINDING, with one of: {choices}.")
        aliases |= known
    return replace(vocabulary, aliases=aliases)


def _check_says_something(columns: Columns, *, has_constant: bool) -> None:
    names_patients = columns.has(Role.PATIENT) and columns.has(Role.FILE, Role.STUDY)
    if not (has_constant or names_patients or columns.has(*LABEL_ROLES, *_FACTS)):
        findings = columns.vocabulary.findings
        coded = [at for at in columns.unused() if cell.holds_answers(columns.sheet.sample(at))]
        example = f", as in `{columns.headings[coded[0]]}={findings[0]}`" if coded else ""
        raise columns.refusal(
            "No column holds labels, patients or splits. "
            f"Map or rename one to `findings`, or to a finding ({', '.join(findings)}){example}."
        )


def _cells(table: Table, columns: Columns, role: Role) -> Iterable[tuple[Row, str]]:
    """Each row with its cell, unless that is empty."""
    for at in columns.all(role):
        yield from ((row, text) for row in table.rows if (text := row.line.cells[at]))


def _read_keys(table: Table, columns: Columns, mapping: TableMapping) -> None:
    file, study, patient, reader = map(columns.at, (*KEY_ROLES, Role.READER))
    width = len(columns.headings)
    for line in columns.sheet.lines:
        cells = line.cells
        row = Row(line, "" if file is None else cell.whole_id(cells[file]), reader=mapping.reader or "")
        if study is not None and not cell.is_blank(cells[study]):
            row.study = cell.whole_id(cells[study])
        if patient is not None:
            row.patient = cell.whole_id(cells[patient])
        if reader is not None and not cell.is_blank(cells[reader]):
            row.reader = cell.whole_id(cells[reader])[:_LONGEST_NAME]
        if not (row.file or row.study or (row.patient and file is study is None)):
            table.problems.append(line.problem(ProblemKind.BAD_ROW, None, "The row names no file."))
        elif len(cells) > width and any(cells[width:]):
            table.problems.append(row.problem(ProblemKind.BAD_ROW, "The row has more cells than the header."))
        elif cell.is_rounded(row.name):
            reason = f"{row.name} was rounded by a spreadsheet. Format its column as text."
            table.problems.append(row.problem(ProblemKind.BAD_VALUE, reason))
        else:
            table.rows.append(row)


def _read_patients(table: Table, columns: Columns, mapping: TableMapping) -> None:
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
    for row, text in _cells(table, columns, Role.ISSUER):
        row.issuer = text
    for row, text in _cells(table, columns, Role.GROUP):
        row.group = text
    if any(row.folder for row in table.rows):
        table.result.notes.append("Rows with no patient id are grouped by the patient in their path.")


def _is_numbered_from_zero(patient: str, counts: Counter[str]) -> bool:
    """Patient 0 is real if patient 1 follows, and it has no more rows than a real one may."""
    if set(patient) != {"0"} or f"{patient[:-1]}1" not in counts:
        return False
    return counts[patient] <= max(10, *(rows for other, rows in counts.items() if other != patient))


def _read_labels(table: Table, labels: LabelReader) -> None:
    rows_of: dict[tuple[str, str, str, str | None], list[tuple[Row, Said]]] = defaultdict(list)
    for row in table.rows:
        said = labels.read(row.line.cells)
        if said.problem:
            table.problems.append(row.problem(*said.problem))
        rows_of[row.name, "" if row.file else row.patient, row.reader, row.line.sheet].append((row, said))
    for rows in rows_of.values():
        try:
            rows[0][0].answers = labels.add_up(tuple([said for _, said in rows]))
        except Invalid as error:
            table.problems += [row.problem(ProblemKind.DISAGREEMENT, str(error)) for row, _ in rows]


def _given_splits(mapping: TableMapping, columns: Columns, file_name: str) -> tuple[Split, ...]:
    """For every row: by the mapping, or by the name of a bare list of files, such as `test_list.txt`."""
    if mapping.split:
        return (Split(mapping.split),)
    try:
        return cell.splits_of(PureWindowsPath(file_name).stem) if len(columns.headings) == 1 else ()
    except Invalid:
        return ()


def _read_facts(table: Table, columns: Columns, mapping: TableMapping, splits: tuple[Split, ...]) -> None:
    def each(role: Role, read: Callable[[Row, str], None]) -> None:
        for row, text in _cells(table, columns, role):
            try:
                read(row, text)
            except Invalid as error:
                table.problems.append(row.problem(ProblemKind.BAD_VALUE, str(error)))

    def split(row: Row, text: str) -> None:
        row.splits = splits or cell.splits_of(text)
        if Split.EXTERNAL in row.splits:
            row.cohort = row.cohort or Split.EXTERNAL.value

    def cohort(row: Row, text: str) -> None:
        row.cohort = row.cohort if cell.is_blank(text) or fold(text) in _NO_COHORT else text[:_LONGEST_NAME]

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


def _report_unknown_columns(table: Table, columns: Columns, mapping: TableMapping) -> None:
    if mapping.ignore_unknown or (columns.has(Role.FINDINGS) and not columns.has(Role.FINDING)):
        return
    for at in columns.unused():
        if (heading := columns.sheet.header[at]) and cell.holds_answers(columns.sheet.sample(at)):
            reason = f"Unknown finding {heading!r}: the column holds labels, and was not imported."
            table.problems.append(
                Line(columns.sheet.header_row, []).problem(ProblemKind.UNKNOWN_FINDING, None, reason)
            )


def _read_boxes(table: Table, reader: BoxReader, mapping: TableMapping) -> None:
    vocabulary = table.vocabulary
    for row in table.rows:
        try:
            drawn = reader.read(row.line.cells)
        except Invalid as error:
            table.problems.append(row.problem(ProblemKind.BAD_BOX, str(error)))
            continue
        row.boxes = []
        for box in drawn:
            if finding := vocabulary.finding(box.finding):
                row.boxes.append(box._replace(finding=finding))
            elif not (
                mapping.ignore_unknown
                or vocabulary.is_other_finding(box.finding)
                or vocabulary.says_nothing_found(box.finding)
            ):
                reason = f"Unknown finding {box.finding[:100]!r}. This project has: {', '.join(vocabulary.findings)}."
                table.problems.append(row.problem(ProblemKind.UNKNOWN_FINDING, reason))
    table.rows = [row for row in table.rows if row.boxes]
    if reader.units == "fractions" and not mapping.units:
        table.result.notes.append("No number is above 1, so the boxes are taken as fractions of the image.")
