from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query

from radloop.boxes.importing import import_boxes
from radloop.boxes.schemas import BoxesResult
from radloop.labels.importing import import_table
from radloop.labels.reads import save_read
from radloop.labels.schemas import ReadIn, ReadOut, TableResult
from radloop_api.multipart import ONE_FILE, File
from radloop_api.permissions import Anyone, Engineer, EngineerProject, Server

router = APIRouter(tags=["labels"])
uploads = APIRouter(prefix="/projects/{project_id}", tags=["labels"])

IgnoreUnknown = Annotated[bool, Query(description="Pass over findings that the project does not have.")]


@router.put("/tasks/{task_id}/read")
def put_read(user: Anyone, task_id: UUID, body: ReadIn, backend: Server) -> ReadOut:
    """Safe to repeat. A different answer to the same task is a revision, never a second read."""
    with backend.database.write() as db:
        return save_read(db, task_id, body, by=user)


@uploads.post("/labels", openapi_extra=ONE_FILE)
def upload_labels(
    project: EngineerProject,
    file: File,
    user: Engineer,
    backend: Server,
    ignore_unknown: IgnoreUnknown = False,
) -> TableResult:
    """A CSV, TSV or xlsx table of labels, patients or both."""
    return import_table(backend, project, file, by=user, ignore_unknown=ignore_unknown)


@uploads.post("/boxes", openapi_extra=ONE_FILE)
def upload_boxes(
    project: EngineerProject,
    file: File,
    user: Engineer,
    backend: Server,
    side: Annotated[
        int | None, Query(ge=1, description="The boxes were drawn on square copies of this size.")
    ] = None,
) -> BoxesResult:
    """NIH's box file, a table like it, or COCO JSON. Boxes change no label."""
    return import_boxes(backend, project, file, by=user, side=side)
