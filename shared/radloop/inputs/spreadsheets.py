"""Rows in and out of CSV, TSV and xlsx, as spreadsheets save and open them."""

import csv
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO, StringIO
from itertools import islice

from radloop.errors import Invalid

MAX_TABLE_BYTES = 256 * 2**20
MAX_TABLE_ROWS = 2_000_000
_MAX_COLUMNS = 1000
_TITLE_ROWS = 50
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Sheet:
    """Rows carry the number that a spreadsheet shows. Cells are stripped; empty rows are left out."""

    header_row: int
    header: list[str]
    rows: list[tuple[int, list[str]]]


def read_sheet(data: bytes, is_header: Callable[[list[str]], bool], expected: str) -> Sheet:
    """The first sheet, or delimiter, that has a header among its first rows. `expected` describes one."""
    if len(data) > MAX_TABLE_BYTES:
        raise Invalid(f"The table is larger than the limit of {MAX_TABLE_BYTES // 2**20} MiB.")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Invalid("This is an old or password-protected Excel file. Save it as plain .xlsx or as CSV.")
    for candidate in _xlsx_sheets(data) if data.startswith(b"PK\x03\x04") else _text_sheets(data):
        rows = enumerate(([unescape(cell.strip()) for cell in cells] for cells in candidate), 1)
        header: list[str] = []
        try:
            header_row, header = next(row for row in islice(rows, _TITLE_ROWS) if is_header(row[1]))
            body = []
            for number, cells in rows:
                if number > MAX_TABLE_ROWS:
                    raise Invalid(f"The table has more than the limit of {MAX_TABLE_ROWS:,} rows.")
                if any(cells):
                    body.append((number, cells + [""] * (len(header) - len(cells))))
        except (StopIteration, csv.Error) as error:
            if header:
                where = body[-1][0] if body else header_row
                raise Invalid(
                    f"The table cannot be read after row {where}; check its quotes ({error})."
                ) from None
            continue
        return Sheet(header_row, header, body)
    raise Invalid(f"The table has no header row. It needs {expected}.")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which text stays text: a spreadsheet takes none of it for a formula."""
    text = StringIO()
    csv.writer(text).writerows([_escape(cell) for cell in row] for row in rows)
    return text.getvalue()


def _escape(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _text_sheets(data: bytes) -> Iterator[Iterable[list[str]]]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Invalid(
            f'The table is not UTF-8 text (line {line}). Save it as "CSV UTF-8" or as .xlsx.'
        ) from None
    for delimiter in ",;\t":
        yield _closed_quotes(
            csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True), text
        )


def _closed_quotes(rows: Iterator[list[str]], text: str) -> Iterator[list[str]]:
    """A quote that is never closed swallows the rest of the file as one cell, without an error."""
    for cells in rows:
        if cells and ("\n" in cells[-1] or "\r" in cells[-1]) and text.endswith(f'"{cells[-1]}'):
            raise csv.Error("a quote is never closed")
        yield cells


def _xlsx_sheets(data: bytes) -> Iterator[Iterable[list[str]]]:
    import openpyxl  # slow to import, and rarely needed

    try:
        if sum(part.file_size for part in zipfile.ZipFile(BytesIO(data)).infolist()) > 4 * MAX_TABLE_BYTES:
            raise Invalid(f"The workbook expands past the limit of {4 * MAX_TABLE_BYTES // 2**20} MiB.")
        workbook = openpyxl.load_workbook(BytesIO(data), read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # some programs write wrong ones
                rows = islice(sheet.iter_rows(values_only=True), MAX_TABLE_ROWS + 1)
                yield [[_cell_text(value) for value in row[:_MAX_COLUMNS]] for row in rows]
    except Invalid:
        raise
    except Exception as error:  # zip, XML and openpyxl errors alike
        raise Invalid("The file is not an .xlsx workbook, or it is damaged.") from error


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
