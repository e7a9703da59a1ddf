"""Matching the names in a table to images, whatever their extensions and leading folders."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from enum import Enum
from pathlib import PureWindowsPath
from typing import TypeVar
from urllib.parse import unquote

from radloop.inputs.formats import IMAGE_SUFFIXES
from radloop.schemas.base import fold

T = TypeVar("T", bound=Hashable)
# For each form that is known, its images. Two of them are enough to show that there are several.
LookUp = Callable[[Collection[str]], Mapping[str, Collection[T]]]
_Path = tuple[str, ...]
_MAX_FOLDERS = 5
_SIDE = r"([-_. ](left|right))?"
_MASK_SUFFIX = re.compile(rf"{_SIDE}[-_. ](lung[-_ ]?)?(masks?|seg){_SIDE}(?=\.\w+(\.gz)?$)", re.IGNORECASE)
_MOST_DIGITS = 16


class Miss(Enum):
    UNKNOWN = "No image has this name."
    AMBIGUOUS = "Several images, or several of the table's paths, have this name. Give more of the path."


def name_forms(name: str) -> list[str]:
    """The path's suffixes, longest first, each with and then without its extension."""
    return _forms(_parts(name))


def image_name(mask_name: str) -> str:
    return _MASK_SUFFIX.sub("", mask_name)


def named_like_a_mask(name: str) -> bool:
    """By its ending, or by the folder that it lies in."""
    return image_name(name) != name or "mask" in PureWindowsPath(name).parent.name.lower()


def match_names(names: Iterable[str], look_up: LookUp[T]) -> dict[str, T | Miss]:
    """The longest match wins, if it is unique. A name that is unknown is tried as it was before a tool changed it."""
    matches = _match(names, look_up)
    unknown = [name for name, match in matches.items() if match is Miss.UNKNOWN]
    for original in (_before_upload, _with_spaces, _zero_padding(unknown, look_up)):
        retried = {
            name: other
            for name in unknown
            if (other := original(name)) != name and matches[name] is Miss.UNKNOWN
        }
        found = _match(retried.values(), look_up)
        matches |= {name: found[other] for name, other in retried.items()}
    return matches


def _before_upload(name: str) -> str:
    """Label Studio makes a URL of it, and puts eight random digits in front. Roboflow puts a hash behind."""
    if "-" not in name and "%" not in name and "?" not in name and ".rf." not in name:
        return name
    path = unquote(re.sub(r"^.*\?d=|\?.*$", "", name))
    path = re.sub(r"_(png|jpe?g)\.rf\.\w+\.\w+$", r".\1", path)
    return re.sub(r"^(.*[/\\])?[0-9a-f]{8}-(?![0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-)(?=[^/\\]+$)", "", path)


def _with_spaces(name: str) -> str:
    return _before_upload(name).replace("_", " ") if "/upload/" in name else name


def _zero_padding(unknown: list[str], look_up: LookUp[T]) -> Callable[[str], str]:
    """A spreadsheet saves 00017 as 17. The width is the only one under which some such names are known."""
    numbers = [name for name in unknown if name.isdigit()][:100]
    known = look_up({name.zfill(width) for name in numbers for width in range(len(name) + 1, _MOST_DIGITS)})
    widths = {
        len(form) for name in numbers for width in range(_MOST_DIGITS) if known.get(form := name.zfill(width))
    }
    width = widths.pop() if len(widths) == 1 else 0
    return lambda name: name.zfill(width) if name.isdigit() else name


def _parts(name: str) -> _Path:
    parts = [part.strip() for part in fold(name).replace("\\", "/").split("/") if part.strip(" .")]
    return tuple(parts[-1 - _MAX_FOLDERS :])


def _forms(parts: _Path) -> list[str]:
    suffixes = ["/".join(parts[start:]) for start in range(len(parts))]
    return list(dict.fromkeys(form for path in suffixes for form in (path, _stem(path))))


def _stem(path: str) -> str:
    """Only known extensions go: a UID is full of dots."""
    if path.endswith(".nii.gz"):
        return path.removesuffix(".nii.gz")
    return path[: path.rfind(".")] if path.endswith(IMAGE_SUFFIXES) else path


def _match(names: Iterable[str], look_up: LookUp[T]) -> dict[str, T | Miss]:
    """A name that matches only once its folders are dropped must also be unique in the table.

    Otherwise a row for `patient9/view1.jpg`, never uploaded, would label `patient1/view1.jpg`.
    """
    path_of = {name: _parts(name) for name in names}
    paths = dict.fromkeys(filter(None, path_of.values()))
    # Mostly one look-up settles a path: an image that alone has its shortest distinct form has any longer match too.
    distinct = _shortest_distinct_forms(paths)
    known = look_up(distinct.values())
    found: dict[_Path, T | Miss] = {}
    for path, form in distinct.items():
        if len(images := known.get(form, ())) == 1:
            [found[path]] = images
    if len(found) < len(paths):
        told_apart = {path[-1] for path in found}
        to_try = {}
        for path in (each for each in paths if each not in found):
            if path not in distinct or known.get(distinct[path]):
                to_try[path] = _forms(path)
            # No image has a longer form. If its namesakes are found by their folders, it was never uploaded.
            elif "/" in distinct[path] and path[-1] not in told_apart:
                to_try[path] = [path[-1], _stem(path[-1])]
        found |= _longest_matches(to_try, paths, look_up)
    return {name: found.get(path, Miss.UNKNOWN) for name, path in path_of.items()}


def _longest_matches(
    to_try: dict[_Path, list[str]], paths: Collection[_Path], look_up: LookUp[T]
) -> dict[_Path, T | Miss]:
    """`paths` are all the table's."""
    known = look_up({form for forms in to_try.values() for form in forms})
    best = {path: form for path, forms in to_try.items() if (form := next(filter(known.get, forms), None))}
    if not best:
        return {}
    claimed = set(map("/".join, paths))
    stems = {_stem(path[-1]) for path, form in best.items() if len(known[form]) == 1}
    in_table = Counter(form for path in paths if stems and _stem(path[-1]) in stems for form in _forms(path))
    found: dict[_Path, T | Miss] = {}
    for path, form in best.items():
        shortened = form != "/".join(path)
        if not (shortened and form in claimed):  # else another row names that image exactly
            unique = len(known[form]) == 1 and not (shortened and in_table[form] > 1)
            found[path] = next(iter(known[form])) if unique else Miss.AMBIGUOUS
    return found


def _shortest_distinct_forms(paths: Collection[_Path]) -> dict[_Path, str]:
    """Of each path that has one: its shortest suffix, less the extension, that no other path ends in."""
    distinct: dict[_Path, str] = {}
    forms = {path: _stem(path[-1]) for path in paths}
    for depth in range(2, _MAX_FOLDERS + 3):
        counts = Counter(forms.values())
        distinct |= {path: form for path, form in forms.items() if counts[form] == 1}
        forms = {
            path: f"{path[-depth]}/{form}"
            for path, form in forms.items()
            if counts[form] > 1 and len(path) >= depth
        }
    return distinct
