"""Every synthetic image that was not rejected, read or not, as marked DICOM."""

from collections.abc import Iterator

from radloop.rules.images.storage import load_whole_file
from radloop.rules.synthetic.report import provenance_of
from radloop.schemas.images import ImageStatus
from radloop.schemas.labels import Answer, Source
from radloop.tables.images import Image
from radloop.workflows.exports.archive import Member
from radloop.workflows.exports.labels import csv_of, label_line
from radloop.workflows.exports.records import Export

_COLUMNS = (
    "file",
    "image_id",
    "patient",
    "synthetic",
    "read",
    "intended",
    "generator_id",
    "source_id",
    "seed",
    "screened",
)


def synthetic_images(export: Export) -> Iterator[Member]:
    """The findings' columns are the label. What the generator meant stands apart, so that it is not taken for one."""
    lines = []
    for page in export.pages(Image.synthetic.is_(True), Image.status == ImageStatus.READY, details=True):
        with export.backend.database.read() as db:
            origins = provenance_of(db, export.project, [record.image.id for record in page])
        for record in page:
            read = any(each.source is not Source.TABLE for each in record.reads)
            name = f"synthetic/{'read' if read else 'unread'}/{record.image.id}.dcm"
            if (file := export.file_of(record, load_whole_file)) is None:
                continue
            yield name, [file]
            line = dict.fromkeys(_COLUMNS) | label_line(export, record) | {"file": name, "read": read}
            if origin := origins.get(record.image.id):
                meant = [finding for finding, answer in origin.target.items() if answer is Answer.PRESENT]
                line |= origin.model_dump(mode="json") | {"intended": "|".join(meant) or "No finding"}
            lines.append(line)
    yield "synthetic.csv", csv_of(export, _COLUMNS, [lines])
