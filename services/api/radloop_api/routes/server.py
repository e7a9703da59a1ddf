from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy import select

from radloop.tables.instance import Instance
from radloop_api.permissions import Anyone, Server
from radloop_api.routes.images import binary

router = APIRouter(tags=["server"])


@router.get("/health")
def health(backend: Server) -> dict[str, str]:
    """Readiness: 200 while the database and the object store answer. Readers need nothing else."""
    with backend.database.read() as db:
        db.execute(select(Instance))
    backend.objects.check()
    return {"status": "ready"}


@router.get("/health/live")
async def liveness() -> dict[str, str]:
    """200 while the process answers."""
    return {"status": "alive"}


@router.get("/metrics", **binary("text/plain"))
def get_server_metrics(_: Anyone, request: Request) -> Response:
    """For Prometheus. Any user will do, so it can be a reader who is in no project."""
    return Response(generate_latest(request.app.state.monitor.registry), media_type=CONTENT_TYPE_LATEST)
