"""For a project's leads: its engineers and admins, and the readers who were made leads."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Query

from radloop.rules.images.access import get_lead_image
from radloop.rules.patients.ownership import reidentify, settle_patient
from radloop.rules.projects.lock import lock_project
from radloop.rules.queue.blinding import unblind, unblind_for_listing
from radloop.rules.team.report import team_report
from radloop.schemas.flags import FlagChange, FlagOut
from radloop.schemas.images import IdentifiedSource, RightPatient
from radloop.schemas.labels import AdjudicationIn, Case, Disputes, ReadOut, Settled
from radloop.schemas.projects import (
    FindingChange,
    FindingOut,
    NewFinding,
    ProjectOut,
    ReadingRulesChange,
)
from radloop.schemas.team import TeamReport
from radloop.tables.images import Image
from radloop.tables.projects import Finding, Project
from radloop.workflows.projects import editing, findings
from radloop.workflows.reading import adjudication, flags
from radloop_api.paging import Limit, Offset
from radloop_api.permissions import Anyone, LeadProject, Number, Server

router = APIRouter(tags=["leads"])


def _lead_image(user: Anyone, image_id: UUID, backend: Server) -> Image:
    with backend.database.read() as db:
        return get_lead_image(db, image_id, user)


LeadImage = Annotated[Image, Depends(_lead_image)]


@router.patch("/projects/{project_id}/reading", response_model=ProjectOut)
def change_reading_rules(
    project: LeadProject, body: ReadingRulesChange, user: Anyone, backend: Server
) -> Project:
    """Fields that are left out keep their value. Reads per image apply to what is already read, too."""
    with backend.database.write() as db:
        project = lock_project(db, project.id)
        editing.change_settings(db, project, body, by=user)
        return project


@router.post("/projects/{project_id}/findings", status_code=201, response_model=FindingOut)
def add_finding(project: LeadProject, body: NewFinding, user: Anyone, backend: Server) -> Finding:
    """Earlier reads count as not read for it."""
    with backend.database.write() as db:
        return findings.add_finding(db, lock_project(db, project.id), body.name, by=user)


@router.patch("/projects/{project_id}/findings/{finding_id}", response_model=FindingOut)
def change_finding(
    project: LeadProject, finding_id: Number, body: FindingChange, user: Anyone, backend: Server
) -> Finding:
    """Rename it, retire it, or bring it back with its answers."""
    with backend.database.write() as db:
        return findings.change_finding(db, lock_project(db, project.id), finding_id, body, by=user)


@router.get("/projects/{project_id}/team")
def get_team_report(project: LeadProject, backend: Server) -> TeamReport:
    with backend.database.read() as db:
        return team_report(db, project)


@router.get("/projects/{project_id}/disputes")
def list_disputes(project: LeadProject, backend: Server, limit: Limit = 100, offset: Offset = 0) -> Disputes:
    with backend.database.read() as db:
        return adjudication.list_disputes(db, project, limit, offset)


@router.get("/projects/{project_id}/adjudications")
def list_adjudications(project: LeadProject, backend: Server, limit: Limit = 100) -> list[Settled]:
    """The cases that are settled, newest first."""
    with backend.database.read() as db:
        return adjudication.list_settled(db, project, limit)


@router.post("/images/{image_id}/case")
def open_case(image: LeadImage, user: Anyone, backend: Server) -> Case:
    """Everyone's answers for an image. From then on the queue will not give it to you."""
    with backend.database.write() as db:
        return adjudication.open_case(db, image, by=user)


@router.put("/images/{image_id}/adjudication")
def adjudicate(image: LeadImage, body: AdjudicationIn, user: Anyone, backend: Server) -> ReadOut:
    """This becomes the label. The readers' answers stay on record."""
    with backend.database.write() as db:
        return adjudication.adjudicate(db, image.project_id, image.id, body, by=user)


@router.delete("/images/{image_id}/adjudication", status_code=204)
def reopen_case(
    image: LeadImage,
    user: Anyone,
    backend: Server,
    based_on: Annotated[int | None, Query(ge=0, description="As for adjudicating.")] = None,
) -> None:
    """The label goes back to what the readers say. The adjudication stays on record."""
    with backend.database.write() as db:
        adjudication.reopen(db, image.project_id, image.id, based_on, by=user)


@router.put("/images/{image_id}/patient", status_code=204)
def set_right_patient(image: LeadImage, body: RightPatient, user: Anyone, backend: Server) -> None:
    """Say which of the ids that an image came with is its patient's. Needs `can_reidentify`, and is audited."""
    with backend.database.write() as db:
        settle_patient(db, backend.keys, image, body, by=user)


@router.get("/images/{image_id}/source", response_model_exclude_none=True)
def get_source(image: LeadImage, user: Anyone, backend: Server) -> list[IdentifiedSource]:
    """The names and ids that the image arrived with. Needs `can_reidentify`, and is audited."""
    with backend.database.write() as db:
        unblind(
            db, lock_project(db, image.project_id), [image.id], user
        )  # a file name can give the label away
        return reidentify(db, backend.keys, image, by=user)


@router.get("/projects/{project_id}/flags")
def list_flags(
    project: LeadProject, user: Anyone, backend: Server, limit: Limit = 200, offset: Offset = 0
) -> list[FlagOut]:
    """The queue will not give you an image whose flag's comment you have been shown."""
    with backend.database.read() as db:
        listed = flags.list_flags(db, project, user, limit, offset)
    unblind_for_listing(
        backend.database, project.id, [flag.image_id for flag in listed if flag.comment], user
    )
    return listed


@router.patch("/projects/{project_id}/flags/{flag_id}", status_code=204)
def change_flag(
    project: LeadProject, flag_id: Number, body: FlagChange, user: Anyone, backend: Server
) -> None:
    with backend.database.write() as db:
        flags.set_resolved(db, project, flag_id, body.resolved, by=user)
