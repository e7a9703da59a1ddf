"""Columns that are kept as typed fields, unless they look like identifiers."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from radloop.errors import Invalid
from radloop.inputs.tables.cells import is_blank
from radloop.schemas.projects import EXPORT_COLUMNS, LATER_EXPORT_COLUMNS, fold_finding

FieldValue = str | float
OLDEST_AGE = 90
_LONGEST = 100
_IDENTIFYING_WORDS = re.compile(
    r"\b(id|uid|mrn|ssn|nhs|dob|birth\w*|born|accession|address|street|zip|post ?code|phone|telephone|e ?mail"
    r"|report|comments?|notes?|text|serial|surname|initials|physician|owner|path|file\w*)\b"
    r"|^name$|\b(patient|first|last|full|given|family) ?name\b|patientid"
)
_IDENTIFYING_VALUES = re.compile(r"\S+@\S+\.\w+|\w\^\w|\d{7}|\d{3}[- ]\d{2,4}[- ]\d{4}")
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,5})([.,]\d+)?([eE][-+]?\d{1,2})?")
_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_DATE = re.compile(
    r"(19|20)\d\d[-/.]?[01]\d[-/.]?[0-3]\d([ T].*)?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?( .*)?"
    rf"|(\d\d?[-. ]+{_MONTH}|{_MONTH}\.? \d\d?)[-., ]+\d\d(\d\d)?( .*)?",
    re.IGNORECASE,
)
_EXCEL_DATE = re.compile(r"\d{5}([.,]\d+)?")
_EXCEL_DAY_ZERO = date(1899, 12, 30)
_AGE = re.compile(r"(\d{1,3}(?:[.,]\d+)?) ?([dwmy]?)[a-z]*", re.IGNORECASE)
_PER_YEAR = {"d": 365, "w": 52, "m": 12}
# Text of which nearly every row has its own value tells people apart.
_ENOUGH_TO_JUDGE = 20
_MOST_DISTINCT = 0.5


@dataclass(frozen=True)
class Field:
    name: str
    type: str  # number, age, year or text
    values: Mapping[str, FieldValue]  # by cell. A blank cell has none.


def read_field(heading: str, cells: Collection[str], findings: Collection[str]) -> Field:
    """Raises `Invalid` for a column that may identify a patient."""
    taken = map(fold_finding, (*EXPORT_COLUMNS, *LATER_EXPORT_COLUMNS, "file", *findings))
    if fold_finding(heading) in taken or not re.fullmatch(r"[^=<>\x00-\x1f]{1,60}", heading):
        raise Invalid(f"A field cannot be named {heading[:60]!r}. Rename the column.")
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", heading).casefold().strip()
    filled = [cell for cell in cells if not is_blank(cell)]
    distinct = set(filled)
    if _IDENTIFYING_WORDS.search(words):
        raise _identifying(heading, "its heading")
    if "age" in words.split() and (ages := {cell: _age(cell) for cell in distinct if _AGE.fullmatch(cell)}):
        return Field(heading, "age", ages)
    if {"date", "datum", "fecha"} & set(words.split()) or (distinct and all(map(_DATE.fullmatch, distinct))):
        return Field(heading, "year", {cell: year for cell in distinct if (year := _year(cell))})
    # A time may be a duration or a moment, and a moment kept as a number would be a whole date.
    if "time" in words.split() and any(map(_EXCEL_DATE.fullmatch, distinct)):
        raise Invalid(
            f"The column {heading!r} may hold dates as Excel counts them, so it cannot be kept. "
            "Put 'date' in its heading if it does, or take 'time' out if it does not."
        )
    if distinct and all(map(_NUMBER.fullmatch, distinct)):  # of up to six digits
        return Field(
            heading, "number", {cell: _whole_if_so(float(cell.replace(",", "."))) for cell in distinct}
        )
    if any(
        len(cell) > _LONGEST or _DATE.search(cell) or _IDENTIFYING_VALUES.search(cell) for cell in distinct
    ):
        raise _identifying(heading, "long text, dates or numbers in it")
    if len(filled) >= _ENOUGH_TO_JUDGE and len(distinct) > _MOST_DISTINCT * len(filled):
        raise _identifying(heading, "how many different values it has")
    return Field(heading, "text", {cell: cell for cell in distinct})


def _identifying(heading: str, sign: str) -> Invalid:
    return Invalid(
        f"The column {heading!r} may identify patients, to judge by {sign}, so it cannot be kept. "
        "Put what you need of it into a coarser column."
    )


def _age(cell: str) -> float:
    match = _AGE.fullmatch(cell)
    assert match
    years = float(match[1].replace(",", ".")) / _PER_YEAR.get(match[2].lower(), 1)
    return _whole_if_so(min(round(years, 1), OLDEST_AGE))


def _year(cell: str) -> int | None:
    if _EXCEL_DATE.fullmatch(cell):
        return (_EXCEL_DAY_ZERO + timedelta(int(cell[:5]))).year
    year = re.search(r"(?<!\d)(19|20)\d\d", cell)
    return int(year[0]) if year else None


def _whole_if_so(number: float) -> float:
    return int(number) if number == int(number) else number
