from typing import Literal

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from radloop.exports.labels import export_csv
from radloop_api.permissions import Engineer, EngineerProject, Server
from radloop_api.routes.images import binary

router = APIRouter(prefix="/projects/{project_id}", tags=["exports"])


@router.get("/export", **binary("text/csv"))
def export(
    project: EngineerProject, user: Engineer, backend: Server, format: Literal["csv"] = "csv"
) -> StreamingResponse:
    """A row for each labelled image: 1 present, 0 absent, -1 uncertain, empty for not read."""
    headers = {"Content-Disposition": f'attachment; filename="project-{project.id}-labels.{format}"'}
    return StreamingResponse(export_csv(backend, project, by=user), media_type="text/csv", headers=headers)
