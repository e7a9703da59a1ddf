"""Reading a table, as far as that can be done without the project's images."""

from collections import defaultdict
from dataclasses import replace

from radloop.errors import Invalid
from radloop.inputs.tables import cells as cell
from radloop.inputs.tables.boxes import BoxReader
from radloop.inputs.tables.columns import BOX_ROLES_AND_FRAME, Columns, pairs
from radloop.inputs.tables.files import read_sheet
from radloop.inputs.tables.headings import KEY_ROLES, is_known
from radloop.inputs.tables.labels import LABEL_ROLES, LabelReader, Said
from radloop.inputs.tables.metadata import given_splits, read_facts, read_patients
from radloop.inputs.tables.own_exports import without_superseded_reads
from radloop.inputs.tables.rows import LONGEST_NAME, Row, Table
from radloop.inputs.tables.sheet import Line
from radloop.inputs.tables.vocabulary import NO_FINDING, OTHER_FINDING, Vocabulary
from radloop.schemas.base import fold
from radloop.schemas.imports import ImportKind, ProblemKind, Role, TableMapping

_FACTS = (Role.GROUP, Role.SPLIT, Role.COHORT, Role.VIEW, Role.HINT, Role.FIELD)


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
    labels = LabelReader(
        columns, ignore_unknown=mapping.ignore_unknown, covers=covers, has_boxes=boxes.has_boxes
    )
    result = table.result
    if kind is ImportKind.BOXES:
        _read_boxes(table, boxes, mapping)
    else:
        splits = given_splits(mapping, columns, file_name)
        _check_says_something(columns, has_constant=bool(splits or mapping.cohort))
        read_patients(table, columns, mapping)
        _read_labels(table, labels)
        read_facts(table, columns, mapping, splits)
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
            row.reader = cell.whole_id(cells[reader])[:LONGEST_NAME]
        if not (row.file or row.study or (row.patient and file is study is None)):
            table.problems.append(line.problem(ProblemKind.BAD_ROW, None, "The row names no file."))
        elif len(cells) > width and any(cells[width:]):
            table.problems.append(row.problem(ProblemKind.BAD_ROW, "The row has more cells than the header."))
        elif cell.is_rounded(row.name):
            reason = f"{row.name} was rounded by a spreadsheet. Format its column as text."
            table.problems.append(row.problem(ProblemKind.BAD_VALUE, reason))
        else:
            table.rows.append(row)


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
