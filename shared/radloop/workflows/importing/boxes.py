"""All that a box file would do. Its boxes replace those imported earlier for the same image and finding."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.errors import Invalid
from radloop.inputs.tables.rows import Table
from radloop.platform.database.engine import rows_among
from radloop.platform.keys import Keys
from radloop.rules.boxes.geometry import in_stored_pixels
from radloop.rules.imports.values import BOXES, current_values
from radloop.schemas.imports import ProblemKind
from radloop.schemas.labels import Source
from radloop.tables.images import Image
from radloop.tables.labels import Read
from radloop.tables.projects import Project
from radloop.workflows.importing.matching import match_rows
from radloop.workflows.importing.plan import Plan


def plan_boxes(db: Session, keys: Keys, project: Project, table: Table) -> Plan:
    rows_of = match_rows(db, keys, project.id, table)
    key_of = {finding.name: finding.key for finding in project.findings}
    drawn_here = _readers_boxes(db, rows_of)
    images_named = Counter(id(row) for rows in rows_of.values() for row in rows)
    plan = Plan(table)
    for image_id, width, height in rows_among(
        db, select(Image.id, Image.width, Image.height), Image.id, rows_of
    ):
        boxes: dict[str, set[tuple[Any, ...]]] = defaultdict(set)
        for row in rows_of[image_id]:
            try:
                if images_named[id(row)] > 1:
                    raise Invalid("Its study has several images. Add a column for the file.")
                for box in row.boxes or []:
                    rectangle = in_stored_pixels(box, width, height)
                    if (key_of[box.finding], *rectangle) not in drawn_here[image_id]:
                        boxes[BOXES + key_of[box.finding]].add((*rectangle, *filter(None, [row.reader])))
            except Invalid as error:
                table.problems.append(row.problem(ProblemKind.BAD_BOX, str(error)))
        if boxes:
            plan.values[image_id] = {key: [list(box) for box in sorted(each)] for key, each in boxes.items()}
    result = table.result
    for image_id, before in current_values(db, plan.values).items():
        after = plan.values[image_id]
        result.imported += sum(map(len, after.values()))
        result.changed += before != after
        if any(box not in after[key] for key, boxes in before.items() for box in boxes or []):
            plan.overwritten.append(image_id)
    result.overwritten = len(plan.overwritten)
    plan.changes_anything = bool(result.changed)
    return plan


def _readers_boxes(db: Session, image_ids: Iterable[UUID]) -> dict[UUID, set[tuple[Any, ...]]]:
    """They are in radloop's own COCO export, and must not come back as imported ones too."""
    drawn: dict[UUID, set[tuple[Any, ...]]] = defaultdict(set)
    query = select(Read.image_id, Read.boxes).where(Read.source != Source.TABLE)
    for image_id, boxes in rows_among(db, query, Read.image_id, image_ids):
        drawn[image_id].update(map(tuple, boxes))
    return drawn
