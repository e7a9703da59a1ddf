"""Boxes as COCO. Ids are derived from content, so they are the same in every export."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from radloop.workflows.exports.folder import path_of
from radloop.workflows.exports.records import Export


def coco(export: Export) -> Iterator[bytes]:
    """Labelled images without boxes are listed too, since a detector needs negatives. Files are the folder export's."""
    categories = [{"id": finding.id, "name": finding.name} for finding in export.project.findings]
    listed = {finding.key for finding in export.project.findings}
    info = {"description": export.project.name}
    yield f'{{"info": {json.dumps(info)}, "categories": {json.dumps(categories)}, "images": ['.encode()
    annotations: list[dict[str, Any]] = []
    separator = ""
    for page in export.labelled_or_boxed(details=True):
        images = []
        for record in page:
            image = record.image
            number = _stable_id(str(record.image.id))
            images.append(
                {
                    "id": number,
                    "file_name": path_of(export.project, record),
                    "width": image.width,
                    "height": image.height,
                }
                | {"split": record.split, "synthetic": image.synthetic}
            )
            annotations += [
                {
                    "id": _stable_id(str(image.id), box.finding, box.rectangle, box.reader),
                    "image_id": number,
                    "category_id": int(box.finding),
                    "bbox": box.rectangle,
                    "area": round(box.rectangle[2] * box.rectangle[3], 2),
                    "iscrowd": 0,
                    "reader": box.reader,
                }
                for box in record.boxes
                if box.finding in listed
            ]
        yield (separator + json.dumps(images)[1:-1]).encode()
        separator = ", "
    export.counts["boxes"] = len(annotations)
    yield f'], "annotations": {json.dumps(annotations)}}}\n'.encode()


def _stable_id(*content: object) -> int:
    """52 bits, which JavaScript and floating-point readers keep exact."""
    return int.from_bytes(hashlib.sha256(json.dumps(content).encode()).digest()[:7]) >> 4
