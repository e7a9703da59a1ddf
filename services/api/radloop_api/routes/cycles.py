from typing import Annotated

from fastapi import APIRouter, Query

from radloop.rules.cycles import service
from radloop.rules.projects.lock import lock_project
from radloop.schemas.cycles import CycleOut, NewCycle, Trigger
from radloop.schemas.recipes import Recipe
from radloop_api.paging import Limit, Offset
from radloop_api.permissions import Engineer, EngineerProject, Number, Server

router = APIRouter(tags=["cycles"])


@router.post("/projects/{project_id}/cycles", status_code=202)
def start_cycle(
    project: EngineerProject, user: Engineer, backend: Server, body: NewCycle | None = None
) -> CycleOut:
    with backend.database.write() as db:
        project = lock_project(db, project.id)
        job = service.start_cycle(db, backend.broker, project, body or NewCycle(), Trigger.REQUEST, by=user)
    return service.describe(job)


@router.get("/projects/{project_id}/cycles")
def list_cycles(
    project: EngineerProject,
    backend: Server,
    limit: Limit = 100,
    offset: Offset = 0,
    recipe: Annotated[list[Recipe] | None, Query()] = None,
) -> list[CycleOut]:
    """Newest first."""
    with backend.database.read() as db:
        return [
            service.describe(job)
            for job in db.scalars(service.cycles_of(project.id, recipe).limit(limit).offset(offset))
        ]


@router.post("/projects/{project_id}/cycles/resume", status_code=204)
def resume_cycles(project: EngineerProject, user: Engineer, backend: Server) -> None:
    """Start automatic cycles again after a plateau."""
    with backend.database.write() as db:
        service.resume_cycles(db, lock_project(db, project.id), by=user)


@router.get("/cycles/{cycle_id}")
def get_cycle(user: Engineer, cycle_id: Number, backend: Server) -> CycleOut:
    with backend.database.read() as db:
        return service.describe(service.get_cycle(db, cycle_id, user))


@router.post("/cycles/{cycle_id}/cancel")
def cancel_cycle(user: Engineer, cycle_id: Number, backend: Server) -> CycleOut:
    with backend.database.write() as db:
        job = service.get_cycle(db, cycle_id, user)
        service.cancel_cycle(db, job, by=user)
        db.refresh(job)
    return service.describe(job)
