"""Understanding a label table: which columns say what, and what each row says."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from radloop.errors import Invalid
from radloop.inputs.patient_ids import real_patient_id
from radloop.inputs.spreadsheets import Sheet, read_sheet
from radloop.schemas.base import RowProblem, fold
from radloop.schemas.labels import Answer
from radloop.schemas.projects import EXPORT_COLUMNS, fold_finding
from radloop.task_types import TaskRules

# Headings, without case, spaces or punctuation. In each list the earlier ones are preferred.
FILE_HEADINGS = (
    *("path", "filepath", "imagepath", "file", "filename", "imagefile", "imagename", "imageindex"),
    *("sopinstanceuid", "imageid", "image", "dicomid", "uid"),
    *("seriesinstanceuid", "seriesuid", "series", "volume", "scan", "folder"),
)
_PATIENT_HEADINGS = ("patientid", "patient", "subjectid", "mrn")
_ISSUER_HEADINGS = ("issuerofpatientid", "issuer")
FINDINGS_HEADINGS = (
    "findings",
    "findinglabels",
    "findinglabel",
    "finding",
    "labels",
    "label",
    "class",
    "diagnosis",
)
_HINT_HEADINGS = ("hint",)
OTHER_HEADINGS = (*FILE_HEADINGS, *_PATIENT_HEADINGS, *_ISSUER_HEADINGS, *_HINT_HEADINGS)
NOTHING_FOUND = ("no finding", "no findings", "normal")

_WORDS = {
    **dict.fromkeys(("1", "present", "yes", "true", "positive"), Answer.PRESENT),
    **dict.fromkeys(("0", "absent", "no", "false", "negative"), Answer.ABSENT),
    **dict.fromkeys(("-1", "\N{MINUS SIGN}1", "uncertain"), Answer.UNCERTAIN),
}
_NOT_READ = ("", "nan", "na", "n/a", "#n/a", "null")


@dataclass(frozen=True)
class Row:
    number: int
    file: str
    patient: str
    issuer: str
    answers: dict[str, Answer]  # by finding name
    hint: float | None = None


@dataclass
class Table:
    rows: list[Row] = field(default_factory=list)
    problems: list[RowProblem] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)


def read_table(
    data: bytes, findings: Sequence[str], rules: TaskRules, *, ignore_unknown: bool = False
) -> Table:
    """A row whose labels cannot be understood is reported, and still names its patient.

    With `ignore_unknown`, names that are not among `findings` are passed over instead.
    """
    sheet = read_sheet(
        data,
        lambda cells: _Columns(cells, findings, rules).is_header,
        "a column named `file` (or `path`, `image`, `SOPInstanceUID`), and beside it "
        f"`findings`, `patient` or a column for each finding ({', '.join(findings)})",
    )
    columns = _Columns(sheet.header, findings, rules)
    columns.check_repeats()
    table = Table()
    _report_unused_columns(table, sheet, columns, ignore_unknown)
    for number, cells in sheet.rows:
        if cells == sheet.header:  # as when tables were joined end to end
            continue
        file = _cell(cells, columns.file)
        if not file or any(cells[columns.width :]):
            reason = "The row has more cells than the header." if file else "The row names no file."
            table.problems.append(RowProblem(row=number, file=file or None, reason=reason))
            continue
        try:
            answers = columns.answers(cells, ignore_unknown)
        except Invalid as error:
            table.problems.append(RowProblem(row=number, file=file, reason=str(error)))
            answers = {}
        patient = re.sub(r"^(\d+)\.0$", r"\1", real_patient_id(_cell(cells, columns.patient)))
        if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", patient):
            reason = f"The patient id {patient} was rounded by a spreadsheet. Format its column as text."
            table.problems.append(RowProblem(row=number, file=file, reason=reason))
            patient = ""
        hint = None if columns.hint is None else _hint(cells[columns.hint])
        table.rows.append(Row(number, file, patient, _cell(cells, columns.issuer), answers, hint))
    return table


def heading(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def find_column(header: Sequence[str], headings: Sequence[str]) -> int | None:
    plain = [heading(cell) for cell in header]
    return next((plain.index(wanted) for wanted in headings if wanted in plain), None)


def split_names(cell: str, known: Container[str] = ()) -> list[str]:
    """At bars, and at commas and semicolons too unless they are part of a `known` name."""
    return [
        name.strip()
        for part in cell.split("|")
        for name in ([part] if fold_finding(part) in known else re.split("[,;\n]", part))
        if fold_finding(name) in known or name.strip().casefold() not in _NOT_READ
    ]


def holds_answers(cells: Iterable[str]) -> bool:
    words = {_word(cell) for cell in cells} - set(_NOT_READ)
    return bool(words) and words <= _WORDS.keys()


class _Columns:
    def __init__(self, header: list[str], findings: Sequence[str], rules: TaskRules) -> None:
        self.findings = findings
        self.rules = rules
        self.width = len(header)
        self.known = {fold_finding(name): name for name in findings}
        self.header = header
        folded = [fold_finding(cell) for cell in header]
        self.per_finding = {at: self.known[name] for at, name in enumerate(folded) if name in self.known}
        others = ["" if at in self.per_finding else cell for at, cell in enumerate(header)]
        self.file = find_column(others, FILE_HEADINGS)
        self.patient = find_column(others, _PATIENT_HEADINGS)
        self.issuer = find_column(others, _ISSUER_HEADINGS)
        self.hint = find_column(others, _HINT_HEADINGS)
        self.listed = find_column(others, FINDINGS_HEADINGS)
        self.nothing = (
            None if rules.EXCLUSIVE else find_column(others, [heading(name) for name in NOTHING_FOUND])
        )
        self.used = {
            self.file,
            self.patient,
            self.issuer,
            self.hint,
            self.listed,
            self.nothing,
            *self.per_finding,
        } - {None}

    @property
    def is_header(self) -> bool:
        return self.file is not None and len(self.used) > 1

    def check_repeats(self) -> None:
        folded = [fold_finding(cell) for cell in self.header]
        for at, name in enumerate(folded):
            if at in self.used and folded.count(name) > 1:
                raise Invalid(f"The table has two columns named {self.header[at]!r}. Remove one.")

    def answers(self, cells: list[str], ignore_unknown: bool) -> dict[str, Answer]:
        answers = self._listed(_cell(cells, self.listed), ignore_unknown)
        for at, finding in self.per_finding.items():
            answer = _answer(cells[at], finding)
            if answer and answers.setdefault(finding, answer) is not answer:
                raise Invalid(f"The list of findings and the column for {finding} disagree.")
        if _answer(_cell(cells, self.nothing), "No Finding") is Answer.PRESENT:
            answers = dict.fromkeys(self.findings, Answer.ABSENT) | answers
        return self.rules.complete(answers, self.findings)

    def _listed(self, cell: str, ignore_unknown: bool) -> dict[str, Answer]:
        """A list is complete: what it leaves out is absent. An empty cell is not read."""
        names = split_names(cell, self.known)
        present = [self.known[folded] for name in names if (folded := fold_finding(name)) in self.known]
        allowed = self.known.keys() | (() if self.rules.EXCLUSIVE else NOTHING_FOUND)
        unknown = [name for name in names if fold_finding(name) not in allowed]
        if unknown and not ignore_unknown:
            # It may be a misspelling of a finding that the rest of the row would then call absent.
            raise Invalid(f"Unknown finding {unknown[0]!r}, so the row's labels were not imported.")
        if not names or (self.rules.EXCLUSIVE and not present):
            return {}
        return {finding: Answer.PRESENT if finding in present else Answer.ABSENT for finding in self.findings}


def _cell(cells: list[str], at: int | None) -> str:
    return "" if at is None else cells[at]


@lru_cache(maxsize=1024)
def _word(cell: str) -> str:
    return re.sub(r"(?<=\d)([.,]0*)?(e\+0+)?$", "", fold(cell)).removeprefix("+") or cell  # 1.0 and 1,0 are 1


def _hint(cell: str) -> float:
    """A number is its own strength. Any other text, such as a keyword, counts as 1."""
    if re.fullmatch(r"-?\d{1,9}([.,]\d+)?([eE][-+]0?\d)?", cell):
        return max(float(cell.replace(",", ".")), 0)
    return float(_word(cell) not in _NOT_READ and _WORDS.get(_word(cell)) is not Answer.ABSENT)


def _answer(cell: str, finding: str) -> Answer | None:
    word = _word(cell)
    if word not in _WORDS and word not in _NOT_READ:
        raise Invalid(
            f"{cell!r} under {finding} is not 1, 0, -1 or empty, so the row's labels were not imported."
        )
    return _WORDS.get(word)


def _report_unused_columns(table: Table, sheet: Sheet, columns: _Columns, ignore_unknown: bool) -> None:
    for at, name in enumerate(sheet.header):
        if at in columns.used or not name:
            continue
        table.ignored_columns.append(name)
        if (
            ignore_unknown
            or name in EXPORT_COLUMNS
            or (columns.listed is not None and not columns.per_finding)
        ):
            continue
        if holds_answers(cells[at] for _, cells in sheet.rows):
            reason = f"Unknown finding {name!r}: the column holds labels, and was not imported."
            table.problems.append(RowProblem(row=sheet.header_row, reason=reason))
