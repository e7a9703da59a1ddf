from collections import defaultdict
from uuid import UUID

from sqlalchemy import select

from radloop.backend import Backend
from radloop.errors import Invalid
from radloop.inputs.names import Miss
from radloop.platform.database.engine import chunks
from radloop.rules.audit import record
from radloop.rules.boxes.files import BoxRow, Size, read_boxes
from radloop.rules.boxes.geometry import fit_inside
from radloop.rules.images.sources import find_images
from radloop.rules.labels.answers import find_finding
from radloop.rules.projects.lock import lock_project
from radloop.schemas.base import RowProblem
from radloop.schemas.boxes import BoxesResult, Rectangle
from radloop.tables.boxes import ImportedBoxes
from radloop.tables.images import Image
from radloop.tables.projects import Project
from radloop.tables.users import User


def import_boxes(
    backend: Backend, project: Project, data: bytes, *, by: User, side: int | None = None
) -> BoxesResult:
    """A file's boxes replace those imported earlier for the same image and finding.

    `side` says that the boxes were drawn on square copies of that size, whatever the file implies.
    """
    if not project.traits.has_boxes:
        raise Invalid("A CT project takes no boxes.")
    rows, problems = read_boxes(data)
    with backend.database.read() as db:
        matches = find_images(db, backend.keys, project.id, {row.file for row in rows})
        sizes = {
            image_id: (width, height)
            for found in chunks({match for match in matches.values() if not isinstance(match, Miss)})
            for image_id, width, height in db.execute(
                select(Image.id, Image.width, Image.height).where(Image.id.in_(found))
            )
        }
    boxes: dict[tuple[UUID, int], set[tuple[float, ...]]] = defaultdict(set)
    for row in rows:
        try:
            if isinstance(match := matches[row.file], Miss):
                raise Invalid(match.value)
            finding = find_finding(project, row.finding)
            rectangle = _in_stored_pixels(row, (side, side) if side else row.drawn_on, *sizes[match])
            boxes[match, finding.id].add(rectangle)
        except Invalid as error:
            problems.append(RowProblem(row=row.number, file=row.file, reason=str(error)))
    for chunk in chunks(boxes.items(), 200):
        with backend.database.write() as db:
            lock_project(db, project.id)
            for (image_id, finding_id), rectangles in chunk:
                db.merge(
                    ImportedBoxes(image_id=image_id, finding_id=finding_id, rectangles=sorted(rectangles))
                )
    imported = sum(map(len, boxes.values()))
    with backend.database.write() as db:
        record(db, by, "boxes.import", project_id=project.id, boxes=imported)
    return BoxesResult(imported=imported, problems=sorted(problems, key=lambda problem: problem.row))


def _in_stored_pixels(row: BoxRow, drawn_on: Size | None, width: int, height: int) -> tuple[float, ...]:
    across, down = (width / drawn_on[0], height / drawn_on[1]) if drawn_on else (1, 1)
    box = row.box
    scaled = Rectangle.model_construct(
        x=box.x * across, y=box.y * down, width=box.width * across, height=box.height * down
    )
    return fit_inside(scaled, width, height)
