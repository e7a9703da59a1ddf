"""COCO, as CVAT, Label Studio and radloop write it."""

from collections.abc import Iterator
from typing import Any

from radloop.inputs.tables.annotations.shapes import enclosing_box


def records(coco: dict[str, Any]) -> Iterator[dict[str, Any]]:
    images = {str(image["id"]): image for image in coco["images"]}
    names = {str(category["id"]): category["name"] for category in coco["categories"]}
    for annotation in coco["annotations"]:
        image = images.get(str(annotation["image_id"]), {})
        outline = annotation.get("segmentation")
        points = [number for part in outline for number in part] if isinstance(outline, list) else []
        yield {
            "file": image.get("file_name"),
            "finding": names.get(str(annotation["category_id"]), f"category {annotation['category_id']}"),
            "reader": annotation.get("reader"),
            "bbox": annotation.get("bbox") or enclosing_box(points[::2], points[1::2]),
            "rotation": (annotation.get("attributes") or {}).get("rotation"),
            "image_width": image.get("width"),
            "image_height": image.get("height"),
        }
