"""The cells of an xlsx workbook, as Excel shows them."""

import re
import zipfile
from collections.abc import Iterator
from datetime import datetime
from io import BytesIO
from itertools import islice
from typing import Any

from radloop.errors import Invalid
from radloop.inputs.limits import MAX_TABLE_BYTES, MAX_TABLE_COLUMNS, MAX_TABLE_ROWS

_MOST_UNPACKED_BYTES = 4 * MAX_TABLE_BYTES
_EXACT_DIGITS = 15


def visible_sheets(data: bytes) -> Iterator[tuple[str, list[list[str]]]]:
    """The name and the rows of each that holds anything."""
    import openpyxl  # slow to import, and rarely needed

    if sum(part.file_size for part in zipfile.ZipFile(BytesIO(data)).infolist()) > _MOST_UNPACKED_BYTES:
        raise Invalid(f"The workbook expands past the limit of {_MOST_UNPACKED_BYTES // 2**20} MiB.")
    try:
        for sheet in openpyxl.load_workbook(BytesIO(data), read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # some programs write wrong ones
                rows = islice(sheet.iter_rows(), MAX_TABLE_ROWS + 1)
                texts = [[_text(cell) for cell in row[:MAX_TABLE_COLUMNS]] for row in rows]
                if any(cell for row in texts for cell in row):
                    yield sheet.title, texts
    except Exception as error:  # zip, XML and openpyxl errors alike
        raise Invalid("The file is not an .xlsx workbook, or it is damaged.") from error


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        if abs(value) >= 10**_EXACT_DIGITS:
            return f"{value:.5E}"  # Excel has already rounded it
        padding = len(cell.number_format) if re.fullmatch("0+", cell.number_format or "") else 1
        return f"{int(value):0{padding}}"
    return "" if value is None else str(value).strip()
