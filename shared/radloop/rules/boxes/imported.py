from collections import defaultdict
from collections.abc import Iterable
from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.platform.database.engine import rows_among
from radloop.schemas.boxes import ImportedBox
from radloop.tables.boxes import ImportedBoxes
from radloop.tables.projects import Project


def imported_boxes(db: Session, project: Project, image_ids: Iterable[UUID]) -> dict[UUID, list[ImportedBox]]:
    names = project.names_by_key
    query = select(ImportedBoxes.image_id, ImportedBoxes.finding_id, ImportedBoxes.rectangles)
    found: dict[UUID, list[ImportedBox]] = defaultdict(list)
    for image_id, finding_id, rectangles in rows_among(db, query, ImportedBoxes.image_id, image_ids):
        found[image_id] += [
            ImportedBox(
                finding=names[str(finding_id)],
                x=x,
                y=y,
                width=width,
                height=height,
                reader=next(iter(by), None),
            )
            for x, y, width, height, *by in rectangles
        ]
    return found
