"""CVAT for images 1.1. An image with no tag or shape may not have been looked at, so it gets no row."""

from collections.abc import Iterator, Mapping
from typing import Any

from defusedxml import ElementTree

from radloop.inputs.tables.annotations.shapes import enclosing_box


def records(text: str) -> Iterator[dict[str, Any]]:
    images = ElementTree.fromstring(text.strip()).findall("image")
    if not images:
        raise KeyError("image")
    for image in images:
        for shape in image:
            yield {
                "file": image.attrib["name"],
                "finding": shape.attrib["label"],
                "bbox": _box(shape.attrib),
                "rotation": shape.get("rotation"),
                "image_width": image.get("width"),
                "image_height": image.get("height"),
            }


def _box(shape: Mapping[str, str]) -> list[float] | None:
    def numbers(*names: str) -> list[float]:
        return [float(shape[name]) for name in names]

    if "xtl" in shape:
        return enclosing_box(numbers("xtl", "xbr"), numbers("ytl", "ybr"))
    if "rx" in shape:  # an ellipse
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return [x - across, y - down, 2 * across, 2 * down]
    if "rle" in shape:  # a mask
        return numbers("left", "top", "width", "height")
    points = [float(each) for each in shape.get("points", "").replace(";", ",").split(",") if each]
    return enclosing_box(points[::2], points[1::2])
