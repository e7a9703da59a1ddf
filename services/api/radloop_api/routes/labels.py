from uuid import UUID

from fastapi import APIRouter

from radloop.rules.labels.doubts import list_doubts, send_doubts
from radloop.rules.projects.lock import lock_project
from radloop.rules.projects.lookup import get_project
from radloop.rules.queue.blinding import unblind_for_listing
from radloop.schemas.labels import Doubt, ReadIn, ReadOut
from radloop.workflows.reading.reads import save_read
from radloop_api.permissions import Anyone, Engineer, EngineerProject, Server

router = APIRouter(tags=["labels"])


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
