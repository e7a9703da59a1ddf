"""What every export reads: a project's images, a page at a time, with what is known about each."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from uuid import UUID

from sqlalchemy import ColumnElement, exists, or_, select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import NotFound
from radloop.platform.database.engine import chunks
from radloop.platform.objects.store import ObjectStore
from radloop.rules.images.fields import Fields, field_names, fields_of_images
from radloop.rules.images.sources import open_sources
from radloop.rules.labels.derive import final_boxes, reads_of
from radloop.rules.queue.evaluation_draws import evaluation_splits
from radloop.schemas.images import ImageStatus, SourceOut
from radloop.schemas.patients import Split
from radloop.tables.boxes import ImportedBoxes
from radloop.tables.images import Image
from radloop.tables.labels import Label, Read
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.curation.repair import repairing

_PAGE = 1000


@dataclass(frozen=True)
class PlacedBox:
    finding: str  # its key
    rectangle: list[float]
    reader: str | None  # None if it was imported from a file that names none


@dataclass
class Record:
    image: Image
    split: str
    answers: dict[str, str]
    reads: list[Read] = field(default_factory=list)
    boxes: list[PlacedBox] = field(default_factory=list)
    sources: list[SourceOut] = field(default_factory=list)
    fields: Fields = field(default_factory=dict)
    is_labelled: bool = False


@dataclass
class Export:
    """One export under way. Writers add to `counts`, which go into the manifest."""

    backend: Backend
    project: Project
    with_sources: bool
    counts: Counter[str] = field(default_factory=Counter)
    # Image id -> why its pixels are not in the export.
    left_out: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        with self.backend.database.read() as db:
            self.user_names = dict(db.execute(select(User.id, User.name)).all())
            self.field_names = field_names(db, self.project.id)
            self.has_cohorts = Split.EXTERNAL in evaluation_splits(db, self.project)

    def pages(
        self, *which: ColumnElement[bool], labelled: bool = False, details: bool = False
    ) -> Iterator[list[Record]]:
        """No transaction stays open between pages, however slowly the client downloads."""
        # The ids come first: asked for one page after another, a database may sort the project for each.
        every = select(Image.id).outerjoin(Label).where(Image.project_id == self.project.id, *which)
        with self.backend.database.read() as db:
            ids = db.scalars(
                select(Label.image_id).where(Label.project_id == self.project.id) if labelled else every
            ).all()
        query = select(Image, Patient.split, Label.answers).select_from(Image).join(Patient).outerjoin(Label)
        for some in chunks(sorted(ids, key=lambda each: each.int), _PAGE):
            with self.backend.database.read() as db:
                rows = db.execute(query.where(Image.id.in_(some), *which).order_by(Image.id)).all()
                page = {
                    image.id: Record(
                        image,
                        "retired" if image.retired else split.value,
                        answers or {},
                        is_labelled=answers is not None,
                    )
                    for image, split, answers in rows
                }
                for image_id, fields in fields_of_images(db, page if self.field_names else []).items():
                    page[image_id].fields = fields
                if details:
                    self._add_details(db, page)
                if self.with_sources:
                    for image_id, sources in open_sources(db, self.backend.keys, page).items():
                        page[image_id].sources = sources
            self.counts.update(
                ["images"] * len(page) + [f"images in {record.split}" for record in page.values()]
            )
            if page:
                yield list(page.values())

    def labelled(self, *which: ColumnElement[bool], details: bool = False) -> Iterator[list[Record]]:
        """Held, excluded and discarded images have no final label; their reads can still be exported."""
        return self.pages(Image.status == ImageStatus.READY, *which, labelled=True, details=details)

    def labelled_or_boxed(self, *, details: bool = False) -> Iterator[list[Record]]:
        known = or_(Label.image_id.is_not(None), exists().where(ImportedBoxes.image_id == Image.id))
        return self.pages(known, Image.status == ImageStatus.READY, details=details)

    def file_of(self, record: Record, load: Callable[[ObjectStore, Image], bytes]) -> bytes | None:
        """None if the image is damaged, or was discarded a moment ago. The rest of the export goes on."""
        try:
            return repairing(self.backend, record.image, load)
        except NotFound as error:
            self.left_out[str(record.image.id)] = str(error)
            self.counts.subtract(["images", f"images in {record.split}"])
            return None

    def _add_details(self, db: Session, page: dict[UUID, Record]) -> None:
        for image_id, reads in reads_of(db, page).items():
            page[image_id].reads = reads
            drawn = final_boxes(reads, page[image_id].answers)
            page[image_id].boxes = [
                PlacedBox(key, rectangle, self.user_names.get(user_id))
                for user_id, (key, *rectangle) in dict.fromkeys(
                    (read.user_id, tuple(box)) for read, box in drawn
                )
            ]
        for row in db.scalars(
            select(ImportedBoxes).where(ImportedBoxes.image_id.in_(page)).order_by(ImportedBoxes.finding_id)
        ):
            page[row.image_id].boxes += [
                PlacedBox(str(row.finding_id), each[:4], next(iter(each[4:]), None))
                for each in row.rectangles
            ]
