from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query, Response

from radloop.queue import leases
from radloop.queue.schemas import Skip, TaskOut
from radloop_api.permissions import Anyone, MemberProject, Server

router = APIRouter(tags=["queue"])


@router.post(
    "/projects/{project_id}/queue/next",
    response_model=TaskOut,
    responses={204: {"description": "Nothing to read"}},
)
def next_task(
    project: MemberProject,
    user: Anyone,
    backend: Server,
    prefetch: Annotated[bool, Query(description="Lease the task after the one that you hold.")] = False,
) -> TaskOut | Response:
    """The task that you hold, with its lease renewed; else the next one."""
    with backend.database.write() as db:
        task = leases.next_task(
            db, project.id, user, seconds=backend.settings.lease_seconds, prefetch=prefetch
        )
    return task or Response(status_code=204)


@router.post("/tasks/{task_id}/skip", status_code=204)
def skip_task(user: Anyone, task_id: UUID, body: Skip, backend: Server) -> None:
    """Takes the image out of the queue and of training. A visible identifier also hides it from readers."""
    with backend.database.write() as db:
        leases.skip_task(db, task_id, body.reason, by=user)
