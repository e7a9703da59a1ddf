"""Annotation tools' JSON and XML. Each becomes a sheet, with a row for each tag or box."""

import json
from typing import Any

from radloop.errors import Invalid
from radloop.inputs.tables.annotations import coco, cvat, label_studio, mdai
from radloop.inputs.tables.sheet import Sheet, sheet_of_records


def read_annotations(text: str) -> Sheet | None:
    """None for text that is neither JSON nor XML."""
    start = "".join(text[:200].split())
    try:
        if start.startswith(("<?xml", "<annotations")):
            return sheet_of_records(cvat.records(text))
        if start.startswith(('{"', "[{", "[]")):
            return sheet_of_records(_json_records(_parse(text)))
    except (
        KeyError,
        IndexError,
        TypeError,
        ValueError,
        AttributeError,
        SyntaxError,
        RecursionError,
    ) as error:
        lacking = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise Invalid(
            f"The file cannot be read as COCO, or as an export of Label Studio, CVAT or MD.ai: {lacking}."
        ) from None
    return None


def _parse(text: str) -> Any:
    """JSON, or JSON Lines."""
    first, end = json.JSONDecoder().raw_decode(text := text.strip())
    return first if end == len(text) else [json.loads(line) for line in text.split("\n") if line.strip()]


def _json_records(content: Any) -> Any:
    if isinstance(content, dict):
        if "labelGroups" in content:
            return mdai.records(content)
        if "images" in content or "categories" in content:
            return coco.records(content)
        content = [content]
    if any("data" in each and "annotations" in each for each in content[:1]):
        return label_studio.records(content)
    return map(_flat, content)


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """radloop's JSON Lines hold the answers, and any fields, as objects. Each becomes columns."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= value if key in ("findings", "fields") and isinstance(value, dict) else {key: value}
    return flat
