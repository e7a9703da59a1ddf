"""Who is asking, and what they may touch, as typed dependencies."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from radloop.backend import Backend
from radloop.errors import Forbidden, NotSignedIn
from radloop.platform import logs
from radloop.rules.projects.lookup import get_project
from radloop.rules.projects.members import require_lead, require_member
from radloop.rules.users import tokens
from radloop.schemas.users import Role, TokenKind
from radloop.tables.projects import Project
from radloop.tables.users import User

SESSION_COOKIE = "radloop_session"
# Another site cannot set a custom header, since no CORS preflight allows it.
CSRF_HEADER = "X-Radloop-Page"
# Whom the page was made for, percent-encoded. Tabs share one cookie, and another person may have signed in since.
USER_HEADER = "X-Radloop-User"

Number = Annotated[int, Path(ge=1, le=2**53)]


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Server = Annotated[Backend, Depends(_backend)]


async def _address(request: Request) -> str:
    return request.client.host if request.client else ""


Address = Annotated[str, Depends(_address)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _user(request: Request, backend: Server, bearer: _Bearer) -> User:
    changes_something = request.method not in ("GET", "HEAD")
    if bearer:
        secret = bearer.credentials
        kind = TokenKind.API
    elif secret := request.cookies.get(SESSION_COOKIE, ""):
        kind = TokenKind.SESSION
        if changes_something and CSRF_HEADER not in request.headers:
            raise Forbidden(f"A request that signs in by cookie must carry the header {CSRF_HEADER}.")
    else:
        raise NotSignedIn("Sign in, or send `Authorization: Bearer TOKEN`.")
    claimed = request.headers.get(USER_HEADER)
    if claimed is None and changes_something and not bearer:
        raise NotSignedIn(
            f"The request does not say whose it is, in the header {USER_HEADER}. Reload the page."
        )
    active = request.headers.get(CSRF_HEADER) != "idle"
    user = tokens.authenticate(backend, secret, kind, active=active, name=claimed and unquote(claimed))
    logs.context.get({})["user_id"] = user.id
    return user


Anyone = Annotated[User, Depends(_user)]


async def _engineer(user: Anyone) -> User:
    if user.role is Role.READER:
        raise Forbidden("This needs the role engineer or admin.")
    return user


async def _admin(user: Anyone) -> User:
    if user.role is not Role.ADMIN:
        raise Forbidden("This needs the role admin.")
    return user


Engineer = Annotated[User, Depends(_engineer)]
Admin = Annotated[User, Depends(_admin)]


def _member_project(user: Anyone, project_id: Number, backend: Server) -> Project:
    with backend.database.read() as db:
        project = get_project(db, project_id)
        require_member(db, project.id, user)
    return project


MemberProject = Annotated[Project, Depends(_member_project)]


async def _engineer_project(_: Engineer, project: MemberProject) -> Project:
    return project


EngineerProject = Annotated[Project, Depends(_engineer_project)]


def _lead_project(user: Anyone, project: MemberProject, backend: Server) -> Project:
    with backend.database.read() as db:
        require_lead(db, project.id, user)
    return project


LeadProject = Annotated[Project, Depends(_lead_project)]


def _managed_project(user: Engineer, project_id: Number, backend: Server) -> Project:
    """For membership alone, which an admin manages from outside too."""
    if user.role is not Role.ADMIN:
        return _member_project(user, project_id, backend)
    with backend.database.read() as db:
        return get_project(db, project_id)


ManagedProject = Annotated[Project, Depends(_managed_project)]
