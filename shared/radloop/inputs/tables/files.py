"""From a file's bytes to its sheet: CSV, TSV, xlsx, JSON or XML, also gzipped or zipped."""

import csv
import gzip
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO, StringIO
from itertools import islice
from typing import IO, Any

import charset_normalizer

from radloop.errors import Invalid
from radloop.inputs.formats import named_like_a_table, named_like_an_image
from radloop.inputs.limits import MAX_TABLE_BYTES
from radloop.inputs.spreadsheets import unescape
from radloop.inputs.tables.annotations import read_annotations
from radloop.inputs.tables.headings import names_images
from radloop.inputs.tables.sheet import Line, Sheet, check_size
from radloop.inputs.tables.workbooks import visible_sheets
from radloop.schemas.base import fold

_TITLE_ROWS = 50
# Judged by its letters, a short UTF-8 table often passes for another code page. With a sample of one byte,
# the first of these that can decode the whole file is taken.
_DECODING: dict[str, Any] = {
    "cp_isolation": ["ascii", "utf_8", "utf_16", "cp1252"],
    "steps": 1,
    "chunk_size": 1,
}
IsHeading = Callable[[str], bool]


def read_sheet(data: bytes, is_heading: IsHeading, chosen: str | None = None) -> Sheet:
    """`is_heading` finds the header below any title rows. `chosen` names a sheet, or a file in a zip."""
    if data.startswith(b"\x1f\x8b"):
        data = _bounded(lambda: gzip.GzipFile(fileobj=BytesIO(data)))
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Invalid("This is an old or password-protected Excel file. Save it as plain .xlsx or as CSV.")
    if not data.startswith(b"PK\x03\x04"):
        return _text_sheet(data, is_heading)
    try:
        archive = zipfile.ZipFile(BytesIO(data))
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise Invalid("The workbook or zip is damaged or cut off.") from None
    if "[Content_Types].xml" in archive.namelist():
        return _workbook_sheet(data, is_heading, chosen)
    if "mimetype" in archive.namelist():
        raise Invalid("This is an OpenDocument file. Save it as .xlsx or as CSV.")
    names = [name for name in archive.namelist() if named_like_a_table(name) and name != "manifest.json"]
    wanted = [name for name in names if chosen in (None, name)]
    if len(wanted) != 1:
        listed = ", ".join(names[:20]) or "none"
        raise Invalid(f"Name one of the zip's tables with `sheet`. It has: {listed}.", sheets=names[:200])
    inner = _bounded(lambda: archive.open(wanted[0]))
    sheet = read_sheet(inner, is_heading) if wanted[0].endswith(".xlsx") else _text_sheet(inner, is_heading)
    sheet.choices = names[:200]
    return sheet


def _bounded(open_file: Callable[[], IO[bytes] | gzip.GzipFile]) -> bytes:
    try:
        with open_file() as file:
            return file.read(MAX_TABLE_BYTES + 1)
    except (OSError, EOFError, RuntimeError, ValueError, zlib.error, zipfile.BadZipFile):
        raise Invalid("The packed file is damaged, cut off or protected by a password.") from None


def _text_sheet(data: bytes, is_heading: IsHeading) -> Sheet:
    if len(data) > MAX_TABLE_BYTES:
        raise Invalid(f"The table is larger than the limit of {MAX_TABLE_BYTES // 2**20} MiB.")
    text = str(charset_normalizer.from_bytes(data, **_DECODING).best() or "\0")
    if "\0" in text:
        raise Invalid("The file is not text. Give a CSV, TSV or xlsx table, or JSON or XML annotations.")
    if sheet := read_annotations(text):
        return sheet

    def score(delimiter: str) -> tuple[int, int]:
        try:
            top = list(islice(_rows(text[: 2**20], delimiter), _TITLE_ROWS))
        except csv.Error:
            return 0, 0
        return max(((sum(map(is_heading, cells)), len(cells)) for cells in top), default=(0, 0))

    return _sheet(_closed_quotes(_rows(text, max(",;\t", key=score)), text), is_heading)


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _closed_quotes(rows: Iterator[list[str]], text: str) -> Iterator[list[str]]:
    """A quote that is never closed swallows the rest of the file as one cell, without an error."""
    number = 0
    try:
        for cells in rows:
            if cells and ("\n" in cells[-1] or "\r" in cells[-1]) and text.endswith(f'"{cells[-1]}'):
                raise csv.Error("a quote is never closed")
            number += 1
            yield cells
    except csv.Error as error:
        raise Invalid(f"The table cannot be read after row {number}; check its quotes ({error}).") from None


class _CleanCells(dict[str, str]):
    """Most cells repeat, so each is cleaned and held once."""

    def __missing__(self, cell: str) -> str:
        self[cell] = clean = unescape(cell.strip())
        return clean


def _sheet(rows: Iterable[list[str]], is_heading: IsHeading) -> Sheet:
    lines = []
    clean = _CleanCells().__getitem__
    for number, cells in enumerate(rows, 1):
        if any(cells := list(map(clean, cells))):
            lines.append(Line(number, cells))
        if number % 100_000 == 1:
            check_size(number, 1)
    if not lines:
        raise Invalid("The table is empty.")
    top = lines[:_TITLE_ROWS]
    first = max(top, key=lambda line: (_is_surely_header(line.cells, is_heading), _fills_a_row(line, top)))
    has_header = not _looks_like_data(first.cells, is_heading)
    given = first.cells if has_header else [""] * len(first.cells)
    # Tables may be joined end to end, each with its header.
    body = [line for line in lines[lines.index(first) :] if line.cells != given]
    check_size(lines[-1].number, len(given))
    for line in body:
        line.cells.extend([""] * (len(given) - len(line.cells)))
    return Sheet(list(given), body, first.number if has_header else 0, has_header)


def _is_surely_header(cells: list[str], is_heading: IsHeading) -> bool:
    return any(map(names_images, cells)) and sum(map(is_heading, cells)) > 1


def _fills_a_row(line: Line, top: list[Line]) -> bool:
    """A title has fewer cells than the rows below it."""
    return 2 * sum(map(bool, line.cells)) > max(sum(map(bool, each.cells)) for each in top)


def _looks_like_data(cells: list[str], is_heading: IsHeading) -> bool:
    if any(map(named_like_an_image, cells)):
        return True
    return not any(map(is_heading, cells)) and 2 * sum(any(map(str.isdigit, cell)) for cell in cells) > len(
        cells
    )


def _workbook_sheet(data: bytes, is_heading: IsHeading, chosen: str | None) -> Sheet:
    """The first sheet with a header, and every other that has the same headings."""
    sheets = {name: _sheet(rows, is_heading) for name, rows in visible_sheets(data)}
    names = list(sheets)
    if not (wanted := [name for name in names if chosen is None or fold(chosen) == fold(name)]):
        raise Invalid(
            f"The workbook's sheets that hold anything are: {', '.join(names) or 'none'}.", sheets=names
        )
    first = sheets[max(wanted, key=lambda name: _is_surely_header(sheets[name].header, is_heading))]
    headings = list(map(fold, first.header))
    alike = [name for name in wanted if sorted(map(fold, sheets[name].header)) == sorted(headings)]
    if len(alike) > 1:
        first.lines = [line for name in alike for line in _aligned(sheets[name], headings, name)]
        check_size(len(first.lines), len(headings))
        first.notes.append(f"These sheets were read: {', '.join(alike)}.")
    if others := [name for name in wanted if name not in alike]:
        first.notes.append(
            f"These sheets have other headings, and were left out: {', '.join(others)}. Import each with `sheet`."
        )
    first.choices = names
    return first


def _aligned(sheet: Sheet, headings: list[str], name: str) -> Iterator[Line]:
    own = list(map(fold, sheet.header))
    order = range(len(own)) if own == headings else [own.index(heading) for heading in headings]
    for line in sheet.lines:
        yield Line(line.number, [line.cells[at] for at in order] + line.cells[len(own) :], name)
