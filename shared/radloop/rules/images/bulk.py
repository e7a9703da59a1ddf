from collections.abc import Collection, Iterator
from typing import Any
from uuid import UUID

from sqlalchemy import Select, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from radloop.platform.database.engine import rows_among
from radloop.tables.images import Image

_FEW = 5000
# Looking an image up by its id costs about as much as passing this many in a scan.
_SCANNED_PER_LOOK_UP = 3


def rows_of_images(
    db: Session,
    query: Select[*tuple[Any, ...]],
    image_id: InstrumentedAttribute[UUID],
    project_id: int,
    wanted: Collection[UUID],
) -> Iterator[Any]:
    """Of a query whose first column is `image_id`. For most of a project, it is scanned."""
    in_project = select(func.count()).where(Image.project_id == project_id)
    if len(wanted) < _FEW or len(wanted) * _SCANNED_PER_LOOK_UP < (db.scalar(in_project) or 0):
        return rows_among(db, query, image_id, wanted)
    rows = db.connection().execute(query.where(image_id.class_.project_id == project_id)).all()
    return (row for row in rows if row[0] in wanted)
