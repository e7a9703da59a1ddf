from typing import Annotated

from fastapi import APIRouter, Depends

from radloop.errors import Forbidden
from radloop.rules.users import accounts, tokens
from radloop.schemas.base import Name, fold
from radloop.schemas.users import (
    IssuedToken,
    NewToken,
    NewUser,
    Role,
    SignInLink,
    TokenOut,
    UserChange,
    UserOut,
)
from radloop.tables.users import Token, User
from radloop_api.permissions import Admin, Anyone, Engineer, Number, Server

router = APIRouter(prefix="/users", tags=["users"])


def _self_or_as_admin(user: Anyone, name: Name, backend: Server) -> User:
    if user.role is not Role.ADMIN and fold(name) != user.folded_name:
        raise Forbidden("Only an admin can manage another user's tokens.")
    with backend.database.read() as db:
        return accounts.get_user(db, name)


TokenOwner = Annotated[User, Depends(_self_or_as_admin)]


@router.post("", status_code=201, response_model=UserOut)
def create_user(admin: Admin, body: NewUser, backend: Server) -> User:
    with backend.database.write() as db:
        return accounts.create_user(db, body, by=admin)


@router.get("", response_model=list[UserOut])
def list_users(_: Engineer, backend: Server) -> list[User]:
    with backend.database.read() as db:
        return accounts.list_users(db)


@router.patch("/{name}", response_model=UserOut)
def change_user(admin: Admin, name: Name, body: UserChange, backend: Server) -> User:
    with backend.database.write() as db:
        return accounts.change_user(db, name, body, by=admin)


@router.post("/{name}/links", status_code=201)
def create_link(admin: Admin, name: Name, backend: Server) -> SignInLink:
    """A one-time sign-in link, for an invitation or a forgotten password."""
    with backend.database.write() as db:
        return tokens.issue_link(db, accounts.get_user(db, name), backend.settings.base_url, by=admin)


@router.post("/{name}/tokens", status_code=201)
def create_token(
    owner: TokenOwner, user: Anyone, backend: Server, body: NewToken | None = None
) -> IssuedToken:
    with backend.database.write() as db:
        return tokens.issue_api_token(db, owner, body or NewToken(), backend.settings.token_days, by=user)


@router.get("/{name}/tokens", response_model=list[TokenOut])
def list_tokens(owner: TokenOwner, backend: Server) -> list[Token]:
    with backend.database.read() as db:
        return tokens.list_api_tokens(db, owner)


@router.delete("/{name}/tokens/{token_id}", status_code=204)
def revoke_token(owner: TokenOwner, token_id: Number, user: Anyone, backend: Server) -> None:
    with backend.database.write() as db:
        tokens.revoke_api_token(db, owner, token_id, by=user)
