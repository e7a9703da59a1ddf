"""Label Studio's full JSON, as the rows of its own CSV. Predictions and skipped tasks are left out."""

from collections.abc import Iterator
from typing import Any

from radloop.inputs.formats import named_like_an_image


def records(tasks: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for task in tasks:
        texts = [value for value in task["data"].values() if isinstance(value, str)]
        file = task["data"].get("image") or next(filter(named_like_an_image, texts), None)
        for annotation in task["annotations"]:
            if annotation.get("was_cancelled"):
                continue
            by = annotation.get("completed_by")
            regions = [
                result["value"] | {key: result.get(key) for key in ("original_width", "original_height")}
                for result in annotation["result"]
                if "value" in result
            ]
            yield {"image": file, "annotator": by["id"] if isinstance(by, dict) else by, "label": regions}
