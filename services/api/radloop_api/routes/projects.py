from fastapi import APIRouter

from radloop.rules.projects import members
from radloop.rules.projects.lock import lock_project
from radloop.rules.users.accounts import get_user
from radloop.schemas.base import Name
from radloop.schemas.projects import (
    FindingOut,
    MemberOut,
    Membership,
    NewProject,
    ProjectOut,
    ProjectStatus,
    SettingsChange,
)
from radloop.tables.projects import Finding, Project
from radloop.workflows.projects import editing
from radloop.workflows.projects.setting_checks import check_encoder
from radloop.workflows.projects.status import project_status
from radloop_api.permissions import Anyone, Engineer, EngineerProject, ManagedProject, MemberProject, Server

router = APIRouter(prefix="/projects", tags=["projects"])


@router.post("", status_code=201, response_model=ProjectOut)
def create_project(user: Engineer, body: NewProject, backend: Server) -> Project:
    """Whoever creates a project is its first member."""
    with backend.database.write() as db:
        return editing.create_project(db, body, by=user)


@router.get("", response_model=list[ProjectOut])
def list_projects(user: Anyone, backend: Server) -> list[Project]:
    with backend.database.read() as db:
        return editing.list_projects(db, user)


@router.get("/{project_id}", response_model=ProjectOut)
def get_project(project: MemberProject) -> Project:
    return project


@router.get("/{project_id}/findings", response_model=list[FindingOut])
def list_findings(project: MemberProject) -> list[Finding]:
    """With their ids, and with those that are retired."""
    return project.all_findings


@router.patch("/{project_id}/settings", response_model=ProjectOut)
def change_settings(
    project: EngineerProject, body: SettingsChange, user: Engineer, backend: Server
) -> Project:
    """Fields that are left out keep their value. A worker first tries a new encoder, which may have to download."""
    check_encoder(backend, project, body)
    with backend.database.write() as db:
        project = lock_project(db, project.id)
        editing.change_settings(db, project, body, by=user)
        return project


@router.get("/{project_id}/status")
def get_status(project: EngineerProject, backend: Server) -> ProjectStatus:
    with backend.database.read() as db:
        return project_status(db, project)


@router.get("/{project_id}/members")
def list_members(project: ManagedProject, backend: Server) -> list[MemberOut]:
    with backend.database.read() as db:
        return members.list_members(db, project)


@router.put("/{project_id}/members/{name}", status_code=204)
def add_member(
    project: ManagedProject, name: Name, user: Engineer, backend: Server, body: Membership | None = None
) -> None:
    with backend.database.write() as db:
        members.add_member(db, lock_project(db, project.id), get_user(db, name), body, by=user)


@router.delete("/{project_id}/members/{name}", status_code=204)
def remove_member(project: ManagedProject, name: Name, user: Engineer, backend: Server) -> None:
    with backend.database.write() as db:
        members.remove_member(db, lock_project(db, project.id), get_user(db, name), by=user)
