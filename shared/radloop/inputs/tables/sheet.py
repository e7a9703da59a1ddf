"""A table's cells as text, whatever file they came from."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from radloop.errors import Invalid
from radloop.inputs.limits import MAX_TABLE_COLUMNS, MAX_TABLE_ROWS
from radloop.schemas.imports import ProblemKind

_SAMPLE_ROWS = 200


class Problem(NamedTuple):
    """A `RowProblem`, light enough for one on every row."""

    kind: ProblemKind
    row: int
    sheet: str | None
    file: str | None
    reason: str


class Line(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: list[str]  # stripped, and at least as many as the header has
    sheet: str | None = None

    def problem(self, kind: ProblemKind, file: str | None, reason: str) -> Problem:
        return Problem(kind, self.number, self.sheet, file or None, reason)


@dataclass
class Sheet:
    header: list[str]
    lines: list[Line]
    header_row: int = 0
    has_header: bool = True
    # The workbook's sheets, or the zip's tables.
    choices: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def sample(self, column: int) -> list[str]:
        """Its cells that are not empty, from rows spread over the whole table."""
        step = max(1, len(self.lines) // _SAMPLE_ROWS)
        return [cell for line in self.lines[::step] if (cell := line.cells[column])]


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_TABLE_ROWS:
        raise Invalid(f"The table has more than the limit of {MAX_TABLE_ROWS:,} rows.")
    if columns > MAX_TABLE_COLUMNS:
        raise Invalid(f"The table has more than the limit of {MAX_TABLE_COLUMNS:,} columns.")
    if rows * columns > 50 * MAX_TABLE_ROWS:
        raise Invalid(f"The table has more than the limit of {50 * MAX_TABLE_ROWS:,} cells.")


def sheet_of_records(records: Iterable[Mapping[str, Any]]) -> Sheet:
    """A column for each key."""
    records = list(records)
    header = list(dict.fromkeys(key for record in records for key in record))
    check_size(len(records), len(header))
    lines = [
        Line(number, [_text(record.get(key)) for key in header]) for number, record in enumerate(records, 1)
    ]
    return Sheet(list(map(_text, header)), lines)


def _text(value: object) -> str:
    """JSON can escape what no database takes: NULs, and halves of characters."""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    return "" if value is None else text.replace("\0", "").strip().encode(errors="replace").decode()
