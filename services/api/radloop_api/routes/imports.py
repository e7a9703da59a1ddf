from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import ValidationError

from radloop.backend import Backend
from radloop.errors import Invalid
from radloop.inputs.tables.folders import table_from_folders
from radloop.rules.images.uploads import Upload
from radloop.rules.imports.history import list_imports
from radloop.rules.labels.answers import vocabulary_of
from radloop.schemas.images import UploadResults
from radloop.schemas.imports import ImportKind, ImportOut, MasksResult, TableRequest, TableResult, Undone
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.importing.masks import import_masks
from radloop.workflows.importing.tables import TableReader, import_table, problems_csv, table_reader
from radloop.workflows.importing.undo import undo_import
from radloop_api.multipart import MANY_FILES, ONE_FILE, File, Files
from radloop_api.paging import Limit, Offset
from radloop_api.permissions import Engineer, EngineerProject, Number, Server

router = APIRouter(prefix="/projects/{project_id}", tags=["imports"])
uploads = APIRouter(prefix="/projects/{project_id}", tags=["imports"])

Options = Annotated[TableRequest, Query()]
DryRun = Annotated[bool, Query(description="Only say what would change.")]
_TABLE_ROUTE: dict[str, Any] = {
    "openapi_extra": ONE_FILE,
    "response_model": TableResult,
    "responses": {200: {"content": {"text/csv": {}}}},
}
Reply = TableResult | StreamingResponse


def _reply(
    backend: Backend, project: Project, read: TableReader, file: Upload, options: TableRequest, user: User
) -> Reply:
    if options.problems_csv:
        return StreamingResponse(problems_csv(backend, project, read, options), media_type="text/csv")
    return import_table(backend, project, read, file, options, by=user)


@uploads.post("/labels", **_TABLE_ROUTE)
def upload_labels(
    project: EngineerProject, file: File, options: Options, user: Engineer, backend: Server
) -> Reply:
    """A table of labels, patients, splits or metadata, or an annotation tool's export.

    A refusal carries `columns` too, so that a mapping can be offered.
    """
    return _reply(
        backend, project, table_reader(project, ImportKind.LABELS, file, options), file, options, user
    )


@uploads.post("/labels/from-folders", **_TABLE_ROUTE)
def label_from_folders(
    project: EngineerProject, file: File, options: Options, user: Engineer, backend: Server
) -> Reply:
    """Label images by the folders in their names. The file is the JSON reply of an upload, or several joined."""
    try:
        uploaded = UploadResults.model_validate_json(file.data)
    except ValidationError:
        raise Invalid('The file must be the JSON reply of an upload: {"results": [...]}.') from None
    read = partial(table_from_folders, uploaded.results, vocabulary_of(project))
    return _reply(backend, project, read, Upload("Folder names", file.data), options, user)


@uploads.post("/boxes", **_TABLE_ROUTE)
def upload_boxes(
    project: EngineerProject, file: File, options: Options, user: Engineer, backend: Server
) -> Reply:
    """A table of boxes, COCO, or an annotation tool's export. Boxes change no label."""
    return _reply(
        backend, project, table_reader(project, ImportKind.BOXES, file, options), file, options, user
    )


@uploads.post("/masks", openapi_extra=MANY_FILES)
def upload_masks(
    project: EngineerProject,
    files: Files,
    user: Engineer,
    backend: Server,
    dry_run: DryRun = False,
    import_id: Annotated[
        int | None, Query(ge=1, lt=2**63, description="From the reply for the set's first files.")
    ] = None,
) -> MasksResult:
    """Lung masks, each named like its image. Within one import, an image's masks add up."""
    return import_masks(backend, project, files, dry_run=dry_run, import_id=import_id, by=user)


@router.get("/imports")
def get_imports(
    project: EngineerProject, user: Engineer, backend: Server, limit: Limit = 100, offset: Offset = 0
) -> list[ImportOut]:
    """Newest first."""
    with backend.database.read() as db:
        return list_imports(db, backend.keys, project.id, by=user, limit=limit, offset=offset)


@router.delete("/imports/{import_id}")
def undo(
    project: EngineerProject, import_id: Number, user: Engineer, backend: Server, dry_run: DryRun = False
) -> Undone:
    """Take back its labels, boxes, masks, splits, metadata and patient links."""
    return undo_import(backend, project.id, import_id, dry_run=dry_run, by=user)
