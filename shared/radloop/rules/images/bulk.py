from collections.abc import Collection, Iterable
from typing import TypeVarTuple
from uuid import UUID

from sqlalchemy import Row, Select, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from radloop.platform.database.engine import rows_among
from radloop.tables.images import Image

Ts = TypeVarTuple("Ts")
_FEW = 5000
# Looking an image up by its id costs about as much as passing this many in a scan.
_SCANNED_PER_LOOK_UP = 3


def rows_of_images(
    db: Session,
    query: Select[*Ts],
    image_column: InstrumentedAttribute[UUID],
    project_column: InstrumentedAttribute[int],
    project_id: int,
    wanted: Collection[UUID],
) -> Iterable[Row[*Ts]]:
    """Where most of a project's images are wanted it is scanned, and the other images' rows come too."""
    in_project = select(func.count()).where(Image.project_id == project_id)
    if len(wanted) < _FEW or len(wanted) * _SCANNED_PER_LOOK_UP < (db.scalar(in_project) or 0):
        return rows_among(db, query, image_column, wanted)
    return db.connection().execute(query.where(project_column == project_id)).all()
