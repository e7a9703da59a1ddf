"""What single cells say: answers, splits, views, hints and lists."""

import ast
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from radloop.errors import Invalid
from radloop.schemas.base import fold
from radloop.schemas.labels import Answer
from radloop.schemas.patients import Split

NOT_READ = frozenset(("", "nan", "na", "n/a", "#n/a", "null", "<na>"))
_ANSWERS = {
    **dict.fromkeys(("1", "present", "yes", "y", "true", "positive", "pos"), Answer.PRESENT),
    **dict.fromkeys(("0", "absent", "no", "n", "false", "negative", "neg"), Answer.ABSENT),
    **dict.fromkeys(("-1", "\N{MINUS SIGN}1", "uncertain"), Answer.UNCERTAIN),
    # As Excel writes TRUE and FALSE in German, French, Spanish, Italian and Dutch.
    **dict.fromkeys(("wahr", "vrai", "verdadero", "vero", "waar"), Answer.PRESENT),
    **dict.fromkeys(("falsch", "faux", "falso", "onwaar"), Answer.ABSENT),
}
# The splits that each word allows.
_SPLITS = {
    **dict.fromkeys(("train", "training"), (Split.TRAIN,)),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev", "development"), (Split.VALIDATION,)),
    **dict.fromkeys(("test", "testing", "holdout"), (Split.TEST,)),
    "trainval": (Split.TRAIN, Split.VALIDATION),
    "external": (Split.EXTERNAL,),
    "retired": (),
}
_VIEWS = {"POSTEROANTERIOR": "PA", "ANTEROPOSTERIOR": "AP", "L": "LATERAL", "LAT": "LATERAL"}
_NO_VIEW = ("FRONTAL", "UNK", "UNKNOWN", "NONE", "OTHER")
_LONGEST_LITERAL = 100_000


@lru_cache(maxsize=1024)
def _word(cell: str) -> str:
    return re.sub(r"(?<=\d)([.,]0*)?(e\+0+)?$", "", fold(cell)).removeprefix("+") or cell  # 1.0 and 1,0 are 1


def is_blank(cell: str) -> bool:
    return cell.casefold() in NOT_READ


def holds_answers(cells: Iterable[str]) -> bool:
    words = {_word(cell) for cell in cells} - NOT_READ
    return bool(words) and words <= _ANSWERS.keys()


def answer_of(cell: str, heading: str) -> Answer | None:
    word = _word(cell)
    if word not in _ANSWERS and word not in NOT_READ:
        raise Invalid(
            f"{cell!r} under {heading} is not 1, 0, -1 or empty, so the row's labels were not imported."
        )
    return _ANSWERS.get(word)


def hint_of(cell: str) -> float:
    """A number is its own strength. Any other text, such as a keyword, counts as 1."""
    if re.fullmatch(r"-?\d{1,9}([.,]\d+)?([eE][-+]0?\d)?", cell):
        return max(float(cell.replace(",", ".")), 0)
    return float(_word(cell) not in NOT_READ and _ANSWERS.get(_word(cell)) is not Answer.ABSENT)


@lru_cache(maxsize=64)
def splits_of(cell: str) -> tuple[Split, ...]:
    word = re.sub(r"[\W_]|(set|list)$", "", fold(cell))
    if word not in _SPLITS and not is_blank(cell):
        raise Invalid(f"The split {cell!r} is not train, validation, test or external, so it was not set.")
    return _SPLITS.get(word, ())


@lru_cache(maxsize=256)
def view_of(cell: str) -> str:
    """As DICOM's View Position. "Frontal" does not say whether it is PA or AP."""
    code = re.sub(r"^(AP|PA)[ _-].*", r"\1", cell.upper())
    if is_blank(cell) or code in _NO_VIEW or not re.fullmatch(r"[A-Z_ ]{1,16}", code):
        return ""
    return _VIEWS.get(code, code)


def whole_id(cell: str) -> str:
    """pandas writes the id 5 as 5.0, in a column with gaps."""
    return cell[:-2] if cell.endswith(".0") and cell[:-2].isdigit() else cell


def is_rounded(cell: str) -> bool:
    """As a spreadsheet saves a long number."""
    return "+" in cell and bool(re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", cell))


def literal(cell: str) -> Any:
    """The list or object in a cell, as JSON or Python writes it. Any other cell is returned as it is."""
    if cell.startswith(("[", "{", "(")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(cell[:_LONGEST_LITERAL])
    return cell
