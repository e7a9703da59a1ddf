"""Final labels and individual reads, as CSV and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from radloop.inputs.spreadsheets import csv_text
from radloop.rules.labels.answers import answers_by_name
from radloop.rules.labels.derive import current_reads
from radloop.schemas.labels import CODES
from radloop.schemas.projects import EXPORT_COLUMNS
from radloop.workflows.exports.records import Export, Record
from radloop.workflows.reading.reads import describe_read

_READ_COLUMNS = (
    "read_id",
    "image_id",
    "synthetic",
    "source",
    "user",
    "revision",
    "current",
    "created_at",
    "seconds",
    "comment",
)
_SOURCE_COLUMNS = ("source_files", "source_patient_ids")
Line = dict[str, Any]


def labels_csv(export: Export) -> Iterator[bytes]:
    return csv_of(export, EXPORT_COLUMNS, _labels(export))


def labels_jsonl(export: Export) -> Iterator[bytes]:
    return _jsonl(_labels(export))


def reads_csv(export: Export) -> Iterator[bytes]:
    return csv_of(export, _READ_COLUMNS, _reads(export), with_retired=True)


def reads_jsonl(export: Export) -> Iterator[bytes]:
    return _jsonl(_reads(export))


def label_line(export: Export, record: Record) -> Line:
    return {
        "image_id": str(record.image.id),
        "patient": record.image.patient_id,
        "split": record.split,
        "synthetic": record.image.synthetic,
        "findings": answers_by_name(export.project.findings, record.answers),
    } | _sources(export, record)


def _labels(export: Export) -> Iterator[list[Line]]:
    for page in export.labelled():
        yield [label_line(export, record) for record in page]


def _reads(export: Export) -> Iterator[list[Line]]:
    """Every revision. `current` marks those that still stand."""
    for page in export.pages(labelled=True, details=True):
        lines = []
        for record in page:
            current = current_reads(record.reads)
            lines += [
                {
                    "read_id": read.id,
                    "image_id": str(read.image_id),
                    "synthetic": record.image.synthetic,
                    "source": read.source.value,
                    "user": export.user_names.get(read.user_id),
                    "revision": read.revision,
                    "current": read in current,
                    "created_at": read.created_at.isoformat(timespec="seconds"),
                    "seconds": read.seconds and round(read.seconds, 1),
                }
                | describe_read(export.project, read).model_dump(
                    mode="json", include={"findings", "boxes", "comment"}
                )
                | _sources(export, record)
                for read in record.reads
            ]
        export.counts["reads"] += len(lines)
        yield lines


def _sources(export: Export, record: Record) -> Line:
    if not export.with_sources:
        return {}
    files = {
        name for source in record.sources if (name := source.file or source.sop_uid or source.series_uid)
    }
    patients = {source.patient_id for source in record.sources if source.patient_id}
    return dict(zip(_SOURCE_COLUMNS, (sorted(files), sorted(patients)), strict=True))


def csv_of(
    export: Export, columns: tuple[str, ...], pages: Iterable[list[Line]], *, with_retired: bool = False
) -> Iterator[bytes]:
    names = [
        finding.name for finding in (export.project.all_findings if with_retired else export.project.findings)
    ]
    after = _SOURCE_COLUMNS if export.with_sources else ()
    yield csv_text([[*columns, *names, *after]]).encode()
    for page in pages:
        yield csv_text(
            [
                *(int(cell) if isinstance(cell := line[column], bool) else cell for column in columns),
                *(CODES.get(line["findings"].get(name)) for name in names),
                *("|".join(line[column]) for column in after),
            ]
            for line in page
        ).encode()


def _jsonl(pages: Iterable[list[Line]]) -> Iterator[bytes]:
    for page in pages:
        yield "".join(json.dumps(line) + "\n" for line in page).encode()
