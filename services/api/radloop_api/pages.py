"""Web pages. Each is a shell whose script uses the same REST routes as any other client."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from radloop.projects.members import is_member
from radloop.projects.service import list_projects
from radloop.users.schemas import Role
from radloop_api.permissions import Anyone, MemberProject, Server
from radloop_api.templating import render

router = APIRouter(include_in_schema=False)


@router.get("/sign-in")
def sign_in_page(request: Request) -> Response:
    return render(request, "sign_in.html")


@router.get("/welcome")
def welcome_page(request: Request) -> Response:
    return render(request, "welcome.html")


@router.get("/")
def projects_page(user: Anyone, request: Request, backend: Server, enter: bool = False) -> Response:
    """With `enter`, as just after signing in, someone with one project goes straight to it."""
    with backend.database.read() as db:
        projects = list_projects(db, user)
        mine = [project.id for project in projects if is_member(db, project.id, user)]
    if enter and len(mine) == 1:
        return RedirectResponse(f"/projects/{mine[0]}")
    return render(request, "projects.html", user=user, projects=projects, mine=mine)


@router.get("/account")
def account_page(user: Anyone, request: Request) -> Response:
    return render(request, "account.html", user=user)


@router.get("/projects/{project_id}")
def project_page(project: MemberProject, user: Anyone, request: Request) -> Response:
    if user.role is Role.READER:
        return RedirectResponse(f"/projects/{project.id}/read")
    return render(request, "project.html", user=user, project=project)


@router.get("/projects/{project_id}/read")
def reading_page(project: MemberProject, user: Anyone, request: Request) -> Response:
    return render(request, "read.html", user=user, project=project)


@router.get("/docs")
def docs_page(_: Anyone, request: Request) -> Response:
    return render(request, "docs.html")


@router.get("/openapi.json")
def openapi_document(_: Anyone, request: Request) -> dict[str, Any]:
    document: dict[str, Any] = request.app.openapi()
    return document
