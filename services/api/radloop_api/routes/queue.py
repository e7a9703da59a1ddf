from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query, Response

from radloop.rules.queue import leases
from radloop.schemas.flags import FlagIn
from radloop.schemas.queue import Desk, SkipIn, TaskDetail, TaskOut
from radloop.workflows.reading import skips
from radloop.workflows.reading.flags import raise_flag
from radloop.workflows.reading.reader_view import desk, task_detail
from radloop_api.permissions import Anyone, MemberProject, Number, Server

router = APIRouter(tags=["queue"])


@router.post(
    "/projects/{project_id}/queue/next",
    response_model=TaskOut,
    responses={204: {"description": "Nothing to read"}},
)
def next_task(
    project_id: Number,
    user: Anyone,
    backend: Server,
    prefetch: Annotated[bool, Query(description="Lease the task after the one that you hold.")] = False,
) -> TaskOut | Response:
    """The task that you hold, with its lease renewed; else the next one."""
    with backend.database.write() as db:
        task = leases.next_task(
            db, project_id, user, seconds=backend.settings.lease_seconds, prefetch=prefetch
        )
    return task or Response(status_code=204)


@router.post("/tasks/{task_id}/skip", status_code=204)
def skip_task(user: Anyone, task_id: UUID, body: SkipIn, backend: Server) -> None:
    """Takes the image out of the queue and of training. A visible identifier also hides it from readers."""
    with backend.database.write() as db:
        skips.skip_task(db, task_id, body, by=user)


@router.delete("/tasks/{task_id}/skip", status_code=204)
def undo_skip(user: Anyone, task_id: UUID, backend: Server) -> None:
    """The task is yours again. 409 if someone else has reported or reviewed the image too."""
    with backend.database.write() as db:
        skips.undo_skips(db, task_id, seconds=backend.settings.lease_seconds, by=user)


@router.get("/projects/{project_id}/queue")
def get_desk(project: MemberProject, user: Anyone, backend: Server) -> Desk:
    """Your own progress."""
    with backend.database.read() as db:
        return desk(db, project, user)


@router.get("/tasks/{task_id}")
def get_task(user: Anyone, task_id: UUID, backend: Server) -> TaskDetail:
    with backend.database.read() as db:
        return task_detail(db, task_id, user)


@router.delete("/tasks/{task_id}/lease", status_code=204)
def give_back(user: Anyone, task_id: UUID, backend: Server) -> None:
    """Return a task to the queue without waiting for its lease to run out."""
    with backend.database.write() as db:
        leases.give_back(db, task_id, by=user)


@router.put("/tasks/{task_id}/flag", status_code=204)
def flag_task(user: Anyone, task_id: UUID, body: FlagIn, backend: Server) -> None:
    """Tell the project's leads of an urgent incidental finding."""
    with backend.database.write() as db:
        raise_flag(db, task_id, body.comment, by=user)
