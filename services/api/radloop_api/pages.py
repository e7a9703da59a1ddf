"""Web pages. Each is a shell whose script uses the same REST routes as any other client."""

from dataclasses import dataclass
from typing import Any, Literal, get_args
from uuid import UUID

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from radloop.backend import Backend
from radloop.errors import Forbidden, NotFound
from radloop.rules.projects.members import is_lead, is_member
from radloop.schemas.projects import PRESETS, Strategy
from radloop.schemas.users import Role
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.projects.editing import list_projects
from radloop.workflows.reading.flags import count_open_flags
from radloop_api.permissions import Admin, Anyone, EngineerProject, MemberProject, Server
from radloop_api.templating import render

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Tab:
    title: str
    audience: Literal["member", "lead", "engineer"]


# A tab's name is also its path, its template and its script.
TABS = {
    "overview": Tab("Overview", "engineer"),
    "read": Tab("Read", "member"),
    "adjudicate": Tab("Adjudicate", "lead"),
    "flags": Tab("Flags", "lead"),
    "team": Tab("Team", "lead"),
    "images": Tab("Images", "engineer"),
    "import": Tab("Import", "engineer"),
    "models": Tab("Models", "engineer"),
    "synthetic": Tab("Synthetic", "engineer"),
    "export": Tab("Export", "engineer"),
    "settings": Tab("Settings", "engineer"),
}


@router.get("/sign-in")
def sign_in_page(request: Request, next: str = "/") -> Response:
    return render(request, "sign_in", next=next)


@router.get("/welcome")
def welcome_page(request: Request) -> Response:
    return render(request, "welcome")


@router.get("/")
def projects_page(user: Anyone, request: Request, backend: Server, enter: bool = False) -> Response:
    """With `enter`, as just after signing in, someone with one project goes straight to it."""
    with backend.database.read() as db:
        projects = list_projects(db, user)
        mine = [project.id for project in projects if is_member(db, project.id, user)]
        open_flags = {each.id: count_open_flags(db, each) for each in projects if is_lead(db, each.id, user)}
    if enter and len(mine) == 1:
        return RedirectResponse(f"/projects/{mine[0]}")
    presets = {name: each["findings"] for name, each in PRESETS.items()}
    return render(
        request, "projects", user=user, projects=projects, mine=mine, presets=presets, open_flags=open_flags
    )


@router.get("/account")
def account_page(user: Anyone, request: Request) -> Response:
    return render(request, "account", user=user)


@router.get("/users")
def users_page(user: Admin, request: Request) -> Response:
    return render(request, "users", user=user)


@router.get("/audit")
def audit_page(user: Admin, request: Request) -> Response:
    return render(request, "audit", user=user)


@router.get("/erase")
def erase_page(user: Admin, request: Request) -> Response:
    return render(request, "erase", user=user)


@router.get("/projects/{project_id}")
def project_home(project: MemberProject, user: Anyone) -> Response:
    return RedirectResponse(f"/projects/{project.id}/{'read' if user.role is Role.READER else 'overview'}")


@router.get("/projects/{project_id}/sheet")
def contact_sheet_page(project: MemberProject, user: Anyone, request: Request, backend: Server) -> Response:
    return render(request, "sheet", tab="read", **_project_context(backend, project, user))


@router.get("/projects/{project_id}/{tab}")
def project_page(
    project: MemberProject, tab: str, user: Anyone, request: Request, backend: Server
) -> Response:
    if tab not in TABS or (tab == "synthetic" and not project.traits.has_generators):
        raise NotFound("There is no such page.")
    context = _project_context(backend, project, user)
    if tab not in context["tabs"]:
        raise Forbidden(f"This page is for the project's {TABS[tab].audience}s.")
    return render(request, tab, tab=tab, strategies=get_args(Strategy), **context)


@router.get("/projects/{project_id}/images/{image_id}")
def image_page(
    project: EngineerProject, image_id: UUID, user: Anyone, request: Request, backend: Server
) -> Response:
    return render(
        request, "image", tab="images", image_id=image_id, **_project_context(backend, project, user)
    )


@router.get("/docs")
def docs_page(user: Anyone, request: Request) -> Response:
    return render(request, "docs", user=user)


@router.get("/openapi.json")
def openapi_document(_: Anyone, request: Request) -> dict[str, Any]:
    document: dict[str, Any] = request.app.openapi()
    return document


def _project_context(backend: Backend, project: Project, user: User) -> dict[str, Any]:
    with backend.database.read() as db:
        allowed = {
            "member": True,
            "lead": is_lead(db, project.id, user),
            "engineer": user.role is not Role.READER,
        }
        open_flags = count_open_flags(db, project) if allowed["lead"] else 0
    tabs = {name: tab.title for name, tab in TABS.items() if allowed[tab.audience]}
    if not project.traits.has_generators:
        tabs.pop("synthetic", None)
    return {"user": user, "project": project, "tabs": tabs, "open_flags": open_flags}
