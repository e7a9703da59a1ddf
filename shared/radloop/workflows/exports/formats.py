"""The export formats. Each is a function of an `Export`, and a line here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from radloop.schemas.exports import ExportFormat
from radloop.workflows.exports import labels
from radloop.workflows.exports.archive import Member
from radloop.workflows.exports.coco import coco
from radloop.workflows.exports.folder import training_folder
from radloop.workflows.exports.records import Export
from radloop.workflows.exports.synthetic import synthetic_images


@dataclass(frozen=True, kw_only=True)
class Format:
    needs_boxes: bool = False
    has_source_names: bool = True


@dataclass(frozen=True)
class OneFile(Format):
    name: str
    media_type: str
    write: Callable[[Export], Iterator[bytes]]

    def members(self, export: Export) -> Iterator[Member]:
        yield self.name, self.write(export)


@dataclass(frozen=True)
class ManyFiles(Format):
    members: Callable[[Export], Iterator[Member]]


def _structured_reports(export: Export) -> Iterator[Member]:
    from radloop.workflows.exports.reports import reports  # highdicom takes a second to import

    return reports(export)


FORMATS: dict[ExportFormat, OneFile | ManyFiles] = {
    ExportFormat.CSV: OneFile("labels.csv", "text/csv", labels.labels_csv),
    ExportFormat.JSONL: OneFile("labels.jsonl", "application/jsonl", labels.labels_jsonl),
    ExportFormat.READS_CSV: OneFile("reads.csv", "text/csv", labels.reads_csv),
    ExportFormat.READS_JSONL: OneFile("reads.jsonl", "application/jsonl", labels.reads_jsonl),
    ExportFormat.COCO: OneFile(
        "coco.json", "application/json", coco, needs_boxes=True, has_source_names=False
    ),
    ExportFormat.SR: ManyFiles(_structured_reports, needs_boxes=True, has_source_names=False),
    ExportFormat.FOLDER: ManyFiles(training_folder),
    ExportFormat.SYNTHETIC: ManyFiles(synthetic_images),
}
