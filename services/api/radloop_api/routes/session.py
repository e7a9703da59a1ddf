from fastapi import APIRouter, Request, Response

from radloop.backend import Backend
from radloop.rules.users import signin
from radloop.schemas.users import LinkSignIn, PasswordChange, PasswordSignIn, UserOut
from radloop.tables.users import User
from radloop_api.permissions import SESSION_COOKIE, Address, Anyone, Server

router = APIRouter(tags=["session"])


@router.post("/session", response_model=UserOut)
def sign_in(body: PasswordSignIn, response: Response, address: Address, backend: Server) -> User:
    """After too many wrong passwords, 429 with `Retry-After`."""
    user, secret = signin.sign_in_with_password(backend, body.name, body.password, address)
    set_session_cookie(response, backend, secret)
    return user


@router.post("/session/link", response_model=UserOut)
def sign_in_by_link(body: LinkSignIn, request: Request, response: Response, backend: Server) -> User:
    """409 if another user is signed in on this browser, unless `switch` is set."""
    user, secret = signin.sign_in_with_link(backend, body, request.cookies.get(SESSION_COOKIE, ""))
    set_session_cookie(response, backend, secret)
    return user


@router.delete("/session", status_code=204)
def sign_out(user: Anyone, request: Request, response: Response, backend: Server) -> None:
    with backend.database.write() as db:
        signin.sign_out(db, user, request.cookies.get(SESSION_COOKIE, ""))
    response.delete_cookie(SESSION_COOKIE)


@router.get("/me", response_model=UserOut)
def get_me(user: Anyone) -> User:
    return user


@router.put("/me/password", status_code=204)
def set_password(
    user: Anyone, body: PasswordChange, response: Response, address: Address, backend: Server
) -> None:
    set_session_cookie(response, backend, signin.set_password(backend, user, body, address))


def set_session_cookie(response: Response, backend: Backend, secret: str) -> None:
    secure = backend.settings.base_url.startswith("https://")
    response.set_cookie(SESSION_COOKIE, secret, httponly=True, samesite="lax", secure=secure)
