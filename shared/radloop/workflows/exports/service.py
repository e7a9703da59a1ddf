"""Every export is streamed: none leaves a copy on the server, and none needs memory for all its images."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from sqlalchemy import select

from radloop.backend import Backend
from radloop.errors import Invalid
from radloop.rules.audit import record
from radloop.rules.images.sources import require_reidentification
from radloop.rules.patients.splits import fix_labelled_splits, fix_splits
from radloop.rules.projects.lock import lock_project
from radloop.rules.queue.blinding import unblind_project
from radloop.schemas.exports import ExportFormat, ExportRequest
from radloop.tables.base import utcnow
from radloop.tables.boxes import ImportedBoxes
from radloop.tables.images import Image
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.exports.archive import zip_with_manifest
from radloop.workflows.exports.formats import FORMATS, OneFile
from radloop.workflows.exports.records import Export


@dataclass(frozen=True)
class Download:
    name: str
    media_type: str
    content: Iterator[bytes]


def start_export(backend: Backend, project: Project, request: ExportRequest, *, by: User) -> Download:
    """Checked and audited now, before the first byte is sent."""
    chosen = FORMATS[request.format]
    if chosen.needs_boxes and not project.traits.has_boxes:
        raise Invalid(f"The format {request.format} is for radiographs. Use csv, jsonl or folder.")
    if request.sources:
        require_reidentification(by)
        if not chosen.has_source_names:
            raise Invalid(f"The format {request.format} has no place for source names. Use csv or jsonl.")
    with backend.database.write() as db:
        lock_project(db, project.id)
        fix_labelled_splits(db, project.id)
        if request.format in (ExportFormat.COCO, ExportFormat.FOLDER):
            fix_splits(db, select(Image.patient_id).join(ImportedBoxes).where(Image.project_id == project.id))
        unblind_project(db, project, by)
        record(
            db,
            by,
            "export.sources" if request.sources else "export",
            project_id=project.id,
            format=request.format,
        )
    export = Export(backend, project, request.sources)
    stem = f"project-{project.id}"
    if isinstance(chosen, OneFile) and not request.manifest:
        return Download(f"{stem}-{chosen.name}", chosen.media_type, chosen.write(export))
    members = chosen.members(export)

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
