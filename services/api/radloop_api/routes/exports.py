from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from radloop.schemas.exports import ExportRequest
from radloop.workflows.exports.service import start_export
from radloop_api.permissions import Engineer, EngineerProject, Server
from radloop_api.routes.images import binary

router = APIRouter(prefix="/projects/{project_id}", tags=["exports"])


@router.get("/export", **binary("text/csv", "application/jsonl", "application/json", "application/zip"))
def export(
    project: EngineerProject, user: Engineer, backend: Server, request: Annotated[ExportRequest, Query()]
) -> StreamingResponse:
    """In CSV, each finding is 1 for present, 0 for absent, -1 for uncertain, or empty for not read."""
    download = start_export(backend, project, request, by=user)
    headers = {"Content-Disposition": f'attachment; filename="{download.name}"'}
    return StreamingResponse(download.content, media_type=download.media_type, headers=headers)
