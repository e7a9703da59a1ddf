"""The values of an image that an import replaces, under flat keys: a column's name, `field:NAME` or `boxes:KEY`.

None stands for no value. `MASK` is noted in the same way, with its file beside it.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any
from uuid import UUID

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from radloop.platform.database.engine import insert_new, rows_among
from radloop.rules.images.fields import fields_of_images, set_fields
from radloop.tables.boxes import ImportedBoxes
from radloop.tables.images import Image
from radloop.tables.projects import Project

FIELD = "field:"
BOXES = "boxes:"
MASK = "mask"
Values = dict[str, Any]
_COLUMNS = ("hint", "view", "cohort", "study_uid", "patient_pseudonym")


def current_values(db: Session, wanted: Mapping[UUID, Collection[str]]) -> dict[UUID, Values]:
    """Under the keys that are wanted of each image."""
    keys = {key for each in wanted.values() for key in each}
    image_ids = [image_id for image_id, each in wanted.items() if each]
    stored: dict[UUID, Values] = defaultdict(dict)
    if columns := [name for name in _COLUMNS if name in keys]:
        query = select(Image.id, *(getattr(Image, name) for name in columns))
        for image_id, *values in rows_among(db, query, Image.id, image_ids):
            stored[image_id] |= zip(columns, values, strict=True)
    if any(key.startswith(FIELD) for key in keys):
        for image_id, fields in fields_of_images(db, image_ids).items():
            stored[image_id] |= {FIELD + name: value for name, value in fields.items()}
    if any(key.startswith(BOXES) for key in keys):
        boxes = select(ImportedBoxes.image_id, ImportedBoxes.finding_id, ImportedBoxes.rectangles)
        for image_id, finding_id, rectangles in rows_among(db, boxes, ImportedBoxes.image_id, image_ids):
            stored[image_id][f"{BOXES}{finding_id}"] = rectangles
    return {image_id: {key: stored[image_id].get(key) for key in each} for image_id, each in wanted.items()}


def store_values(db: Session, project: Project, values: Mapping[UUID, Values]) -> None:
    def under(prefix: str) -> dict[UUID, Values]:
        return {
            image_id: {
                key.removeprefix(prefix): value for key, value in each.items() if key.startswith(prefix)
            }
            for image_id, each in values.items()
        }

    columns = {
        image_id: {key: each[key] for key in _COLUMNS if key in each} for image_id, each in values.items()
    }
    if rows := [{"id": image_id} | each for image_id, each in columns.items() if each]:
        db.execute(update(Image), rows)
        project.note_change()
    set_fields(db, project.id, under(FIELD))
    boxes = [
        {"image_id": image_id, "finding_id": int(key), "rectangles": rectangles}
        for image_id, each in under(BOXES).items()
        for key, rectangles in each.items()
    ]
    insert_new(db, ImportedBoxes, [row for row in boxes if row["rectangles"]], else_set=("rectangles",))
    for row in boxes:
        if not row["rectangles"]:
            db.execute(
                delete(ImportedBoxes).filter_by(image_id=row["image_id"], finding_id=row["finding_id"])
            )
