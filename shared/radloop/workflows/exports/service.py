"""Every export is streamed: none leaves a copy on the server, and none needs memory for all its images."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from radloop.backend import Backend
from radloop.errors import Invalid
from radloop.rules.audit import record
from radloop.rules.images.sources import require_reidentification
from radloop.rules.patients.splits import fix_labelled_splits
from radloop.rules.projects.lock import lock_project
from radloop.rules.queue.blinding import unblind_project
from radloop.schemas.exports import ExportFormat, ExportRequest
from radloop.tables.base import utcnow
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.exports import labels
from radloop.workflows.exports.archive import Member, zip_with_manifest
from radloop.workflows.exports.coco import coco
from radloop.workflows.exports.folder import training_folder
from radloop.workflows.exports.records import Export
from radloop.workflows.exports.synthetic import synthetic_images


@dataclass(frozen=True)
class Download:
    name: str
    media_type: str
    content: Iterator[bytes]


def _reports(export: Export) -> Iterator[Member]:
    from radloop.workflows.exports.reports import reports  # highdicom takes a second to import

    return reports(export)


_ONE_FILE: dict[ExportFormat, tuple[str, str, Callable[[Export], Iterator[bytes]]]] = {
    ExportFormat.CSV: ("labels.csv", "text/csv", labels.labels_csv),
    ExportFormat.JSONL: ("labels.jsonl", "application/jsonl", labels.labels_jsonl),
    ExportFormat.READS_CSV: ("reads.csv", "text/csv", labels.reads_csv),
    ExportFormat.READS_JSONL: ("reads.jsonl", "application/jsonl", labels.reads_jsonl),
    ExportFormat.COCO: ("coco.json", "application/json", coco),
}
_MANY_FILES = {
    ExportFormat.SR: _reports,
    ExportFormat.FOLDER: training_folder,
    ExportFormat.SYNTHETIC: synthetic_images,
}


def start_export(backend: Backend, project: Project, request: ExportRequest, *, by: User) -> Download:
    """Checked and audited now, before the first byte is sent."""
    if project.is_ct and request.format in (ExportFormat.COCO, ExportFormat.SR):
        raise Invalid(f"The format {request.format} is for radiographs. Use csv, jsonl or folder.")
    if request.sources:
        require_reidentification(by)
        if request.format in (ExportFormat.COCO, ExportFormat.SR):
            raise Invalid(f"The format {request.format} has no place for source names. Use csv or jsonl.")
    with backend.database.write() as db:
        lock_project(db, project.id)
        fix_labelled_splits(db, project.id)
        unblind_project(db, project, by)
        record(
            db,
            by,
            "export.sources" if request.sources else "export",
            project_id=project.id,
            format=request.format,
        )
    export, stem = Export(backend, project, request.sources), f"project-{project.id}"
    if request.format in _ONE_FILE:
        name, media_type, write = _ONE_FILE[request.format]
        if not request.manifest:
            return Download(f"{stem}-{name}", media_type, write(export))
        members: Iterator[Member] = iter([(name, write(export))])
    else:
        members = _MANY_FILES[request.format](export)

    def about() -> dict[str, Any]:
        return {
            "radloop": version("radloop"),
            "project": project.name,
            "task": project.task,
            "findings": project.finding_names,
            "format": request.format,
            "has_source_names": request.sources,
            "created_at": utcnow().isoformat(timespec="seconds"),
            "counts": dict(sorted(({"images": 0} | export.counts).items())),
            "left_out": export.left_out,
        }

    return Download(f"{stem}-{request.format}.zip", "application/zip", zip_with_manifest(members, about))
