from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query
from pydantic import ValidationError

from radloop.errors import Invalid
from radloop.inputs.label_folders import table_from_folders
from radloop.inputs.label_table import read_table
from radloop.rules.labels.doubts import list_doubts, send_doubts
from radloop.rules.projects.lock import lock_project
from radloop.rules.projects.lookup import get_project
from radloop.rules.queue.blinding import unblind_for_listing
from radloop.schemas.boxes import BoxesResult
from radloop.schemas.images import UploadResults
from radloop.schemas.labels import Doubt, ReadIn, ReadOut, TableResult
from radloop.workflows.importing.boxes import import_boxes
from radloop.workflows.importing.labels import import_table
from radloop.workflows.reading.reads import save_read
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


@router.get("/projects/{project_id}/doubts")
def get_doubts(project: EngineerProject, user: Engineer, backend: Server) -> list[Doubt]:
    """Training labels that are likely to be wrong, worst first. The queue will not give you these images."""
    with backend.database.read() as db:
        doubts = list_doubts(db, get_project(db, project.id))
    unblind_for_listing(backend.database, project.id, [doubt.image_id for doubt in doubts], user)
    return doubts


@router.post("/projects/{project_id}/doubts/send", status_code=204)
def send_doubts_for_reading(project: EngineerProject, user: Engineer, backend: Server) -> None:
    """Queue each for a blind read by someone who has not read it."""
    with backend.database.write() as db:
        send_doubts(db, lock_project(db, project.id), by=user)


@uploads.post("/labels", openapi_extra=ONE_FILE)
def upload_labels(
    project: EngineerProject,
    file: File,
    user: Engineer,
    backend: Server,
    ignore_unknown: IgnoreUnknown = False,
) -> TableResult:
    """A CSV, TSV or xlsx table of labels, patients or both."""
    table = read_table(file, project.finding_names, project.task_rules, ignore_unknown=ignore_unknown)
    return import_table(backend, project, table, by=user)


@uploads.post("/labels/from-folders", openapi_extra=ONE_FILE)
def label_from_folders(project: EngineerProject, file: File, user: Engineer, backend: Server) -> TableResult:
    """Label images by the folders in their names. The file is the JSON reply of an upload, or several joined."""
    try:
        uploaded = UploadResults.model_validate_json(file)
    except ValidationError:
        raise Invalid('The file must be the JSON reply of an upload: {"results": [...]}.') from None
    table = table_from_folders(uploaded.results, project.finding_names, project.task_rules)
    return import_table(backend, project, table, by=user)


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
