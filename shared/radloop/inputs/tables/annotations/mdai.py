"""MD.ai's JSON export. An annotation is of an instance, a series or a study."""

from collections.abc import Iterator
from typing import Any

from radloop.inputs.tables.annotations.shapes import enclosing_box


def records(export: dict[str, Any]) -> Iterator[dict[str, Any]]:
    names = {label["id"]: label["name"] for group in export["labelGroups"] for label in group["labels"]}
    for dataset in export["datasets"]:
        for annotation in dataset["annotations"]:
            if annotation.get("modelId"):  # a model's output, and nobody's read
                continue
            yield {
                "file": annotation.get("SOPInstanceUID"),
                "study": annotation.get("SeriesInstanceUID") or annotation["StudyInstanceUID"],
                "finding": names.get(annotation["labelId"], annotation["labelId"]),
                "reader": annotation.get("createdById"),
                "bbox": _box(annotation.get("data") or {}),
                "image_width": annotation.get("width"),
                "image_height": annotation.get("height"),
            }


def _box(shape: dict[str, Any]) -> list[float] | None:
    if "width" in shape:
        return [shape[key] for key in ("x", "y", "width", "height")]
    vertices = shape.get("vertices", [])
    return enclosing_box([x for x, _ in vertices], [y for _, y in vertices])
