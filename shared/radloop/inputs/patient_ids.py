import re

from radloop.schemas.base import fold

_PLACEHOLDERS = {
    "",
    "-",
    "?",
    "n/a",
    "#n/a",
    "na",
    "nan",
    "none",
    "null",
    "unknown",
    "anon",
    "anonymous",
    "anonymized",
    "anonymised",
}


def real_patient_id(text: str) -> str:
    """`text`, or nothing if it only stands for a missing id. All the "unknown"s are not one patient."""
    is_spreadsheet_error = re.fullmatch(r"#[A-Z/0]+[!?]", text.strip())
    return "" if fold(text) in _PLACEHOLDERS or is_spreadsheet_error else text.strip()
