"""A folder that training code can read as it is: PNGs or NIfTI volumes by split, with their labels and masks."""

import re
from collections.abc import Iterator

from sqlalchemy import select

from radloop.schemas.labels import Answer
from radloop.schemas.projects import EXPORT_COLUMNS
from radloop.tables.images import Image
from radloop.tables.masks import Mask
from radloop.tables.projects import Project
from radloop.workflows.exports.archive import Member
from radloop.workflows.exports.labels import csv_of, label_line
from radloop.workflows.exports.records import Export, Record
from radloop.workflows.modalities import HANDLERS


def training_folder(export: Export) -> Iterator[Member]:
    handler = HANDLERS[export.project.modality]
    suffix = handler.EXPORT_SUFFIX
    lines = []
    for page in export.labelled(~Image.retired):
        with export.backend.database.read() as db:
            wanted = Mask.image_id.in_([record.image.id for record in page])
            masks = dict(db.execute(select(Mask.image_id, Mask.file).where(wanted)).all())
        for record in page:
            name = f"{_folder(export.project, record)}/{record.image.id}.{suffix}"
            if (file := export.file_of(record, handler.export_file)) is None:
                continue
            yield name, [file]
            if mask := masks.get(record.image.id):
                export.counts["masks"] += 1
                yield f"masks/{record.image.id}.{suffix}", [mask]
            lines.append(label_line(export, record) | {"file": name})
    yield "labels.csv", csv_of(export, ("file", "patient", *EXPORT_COLUMNS), [lines])


def _folder(project: Project, record: Record) -> str:
    """Synthetic images lie apart, so that nobody trains on them unawares."""
    top = "synthetic" if record.image.synthetic else record.split
    if not project.task_rules.EXCLUSIVE:
        return top
    # A folder for each class, as torchvision's ImageFolder expects. The number keeps them in the project's order.
    for place, finding in enumerate(project.findings):
        if record.answers.get(finding.key) == Answer.PRESENT:
            safe = re.sub(r"[^\w-]+", "_", finding.name)[:60]
            return f"{top}/{place:0{len(str(len(project.findings) - 1))}}_{safe}"
    return f"undecided/{top}"
