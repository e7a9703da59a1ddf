"""Final labels and individual reads, as CSV and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from radloop.inputs.spreadsheets import csv_text
from radloop.rules.labels.answers import answers_by_name
from radloop.rules.labels.derive import current_reads
from radloop.schemas.labels import CODES
from radloop.schemas.projects import EXPORT_COLUMNS, LATER_EXPORT_COLUMNS, fold_finding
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
    return csv_of(export, EXPORT_COLUMNS, _labels(export), with_metadata=True)


def labels_jsonl(export: Export) -> Iterator[bytes]:
    return _jsonl(_labels(export))


def reads_csv(export: Export) -> Iterator[bytes]:
    return csv_of(export, _READ_COLUMNS, _reads(export), with_retired=True, after=("reader",))


def reads_jsonl(export: Export) -> Iterator[bytes]:
    return _jsonl(_reads(export))


def label_line(export: Export, record: Record) -> Line:
    return {
        "image_id": str(record.image.id),
        "patient": record.image.patient_id,
        "split": record.split,
        "synthetic": record.image.synthetic,
        "findings": answers_by_name(export.project.findings, record.answers),
        "study": record.image.study_uid,
        "view": record.image.view,
        "cohort": record.image.cohort,
        "fields": record.fields,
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
                    "reader": read.reader,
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
    export: Export,
    columns: tuple[str, ...],
    pages: Iterable[list[Line]],
    *,
    with_retired: bool = False,
    with_metadata: bool = False,
    after: tuple[str, ...] = (),
) -> Iterator[bytes]:
    """`columns`, the findings, any source names, and then `after` or the metadata."""
    names = [
        finding.name for finding in (export.project.all_findings if with_retired else export.project.findings)
    ]
    sources = _SOURCE_COLUMNS if export.with_sources else ()
    if with_metadata:
        after = tuple(each for each in LATER_EXPORT_COLUMNS if each != "cohort" or export.has_cohorts)
    taken = set(map(fold_finding, (*columns, *names)))
    after = tuple(each for each in after if each not in taken)
    fields = [each for each in export.field_names if with_metadata and fold_finding(each) not in taken]
    yield csv_text([[*columns, *names, *sources, *after, *fields]]).encode()
    for page in pages:
        yield csv_text(
            [
                *(int(cell) if isinstance(cell := line[column], bool) else cell for column in columns),
                *(CODES.get(line["findings"].get(name)) for name in names),
                *("|".join(line[column]) for column in sources),
                *(line[column] for column in after),
                *(line["fields"].get(name) for name in fields),
            ]
            for line in page
        ).encode()


def _jsonl(pages: Iterable[list[Line]]) -> Iterator[bytes]:
    for page in pages:
        yield "".join(json.dumps(line) + "\n" for line in page).encode()
