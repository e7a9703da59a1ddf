"""Matching the names in a table to images, whatever their extensions and leading folders."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from enum import Enum
from pathlib import PureWindowsPath
from typing import TypeVar

from radloop.inputs.formats import IMAGE_SUFFIXES
from radloop.schemas.base import fold

T = TypeVar("T", bound=Hashable)
_MAX_FOLDERS = 5
_MASK_SUFFIX = re.compile(r"[-_. ](lung[-_ ]?)?(masks?|seg)(?=\.\w+(\.gz)?$)", re.IGNORECASE)


class Miss(Enum):
    UNKNOWN = "No image has this name."
    AMBIGUOUS = "Several images, or several of the table's paths, have this name. Give more of the path."


def name_forms(name: str) -> list[str]:
    """The path's suffixes, longest first, each with and then without its extension."""
    parts = [part.strip() for part in fold(name).replace("\\", "/").split("/") if part.strip(" .")]
    if not parts:
        return []
    # Only known extensions go: a UID is full of dots.
    extension = next((suffix for suffix in IMAGE_SUFFIXES if parts[-1].endswith(suffix)), "")
    suffixes = ["/".join(parts[start:]) for start in range(max(0, len(parts) - 1 - _MAX_FOLDERS), len(parts))]
    return list(dict.fromkeys(form for path in suffixes for form in (path, path.removesuffix(extension))))


def image_name(mask_name: str) -> str:
    return _MASK_SUFFIX.sub("", mask_name)


def named_like_a_mask(name: str) -> bool:
    """By its ending, or by the folder that it lies in."""
    return image_name(name) != name or "mask" in PureWindowsPath(name).parent.name.lower()


def match_names(
    names: Iterable[str], look_up: Callable[[set[str]], Mapping[str, Collection[T]]]
) -> dict[str, T | Miss]:
    """The longest match wins, if it is unique. `look_up` gives the images known under each form.

    A name that matches only once its folders are dropped must also be unique in the table.
    Otherwise a row for `patient9/view1.jpg`, never uploaded, would label `patient1/view1.jpg`.
    """
    forms_of = {name: name_forms(name) for name in names}
    in_table = Counter(form for forms in {tuple(forms) for forms in forms_of.values()} for form in forms)
    known = look_up(set(in_table))
    claimed = {form for forms in forms_of.values() for form in forms[:1] if known.get(form)}
    matches: dict[str, T | Miss] = dict.fromkeys(forms_of, Miss.UNKNOWN)
    for name, forms in forms_of.items():
        form = next((form for form in forms if known.get(form)), None)
        if form is None:
            continue
        shortened = form != forms[0]
        if shortened and form in claimed:
            continue  # another row names that image exactly
        unique = len(known[form]) == 1 and not (shortened and in_table[form] > 1)
        matches[name] = next(iter(known[form])) if unique else Miss.AMBIGUOUS
    return matches
