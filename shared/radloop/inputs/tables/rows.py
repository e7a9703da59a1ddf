"""What a table says, row by row."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from radloop.inputs.tables.boxes import DrawnBox
from radloop.inputs.tables.columns import Columns
from radloop.inputs.tables.fields import FieldValue
from radloop.inputs.tables.labels import Answers
from radloop.inputs.tables.sheet import Line, Problem
from radloop.inputs.tables.vocabulary import Vocabulary
from radloop.schemas.imports import ImportKind, ProblemKind, Role, TableResult
from radloop.schemas.patients import Split

LONGEST_NAME = 100  # of a reader or a cohort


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

    def cells(self, columns: Columns, role: Role) -> Iterable[tuple[Row, str]]:
        """Each row with its cell, unless that is empty."""
        for at in columns.all(role):
            yield from ((row, text) for row in self.rows if (text := row.line.cells[at]))
