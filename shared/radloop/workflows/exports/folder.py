"""A folder that training code can read as it is: PNGs or NIfTI volumes by split, with their labels and masks."""

import re
from collections.abc import Iterator

from sqlalchemy import select

from radloop.schemas.labels import Answer
from radloop.schemas.projects import EXPORT_COLUMNS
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
    for page in export.labelled_or_boxed():
        with export.backend.database.read() as db:
            wanted = Mask.image_id.in_([record.image.id for record in page])
            masks = dict(db.execute(select(Mask.image_id, Mask.file).where(wanted)).all())
        for record in page:
            name = path_of(export.project, record)
            if (file := export.file_of(record, handler.export_file)) is None:
                continue
            yield name, [file]
            if mask := masks.get(record.image.id):
                export.counts["masks"] += 1
                yield f"masks/{record.image.id}.{suffix}", [mask]
            if record.is_labelled and not record.image.retired:
                lines.append(label_line(export, record) | {"file": name})
    yield "labels.csv", csv_of(export, ("file", "patient", *EXPORT_COLUMNS), [lines], with_metadata=True)


def path_of(project: Project, record: Record) -> str:
    return f"{_folder(project, record)}/{record.image.id}.{HANDLERS[project.modality].EXPORT_SUFFIX}"


def _folder(project: Project, record: Record) -> str:
    """Synthetic images lie apart, so that nobody trains on them unawares. So do those with boxes and no label."""
    if not record.is_labelled:
        return f"unlabelled/{'synthetic' if record.image.synthetic else record.split}"
    top = "synthetic" if record.image.synthetic else record.split
    if not project.task_rules.EXCLUSIVE:
        return top
    # A folder for each class, as torchvision's ImageFolder expects. The number keeps them in the project's order.
    for place, finding in enumerate(project.findings):
        if record.answers.get(finding.key) == Answer.PRESENT:
            safe = re.sub(r"[^\w-]+", "_", finding.name)[:60]
            return f"{top}/{place:0{len(str(len(project.findings) - 1))}}_{safe}"
    return f"undecided/{top}"
