from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, Field

from radloop.schemas.base import Name, Reply, Request
from radloop.schemas.concurrency import Change


class Role(StrEnum):
    READER = "reader"
    ENGINEER = "engineer"
    ADMIN = "admin"


class TokenKind(StrEnum):
    API = "api"
    SESSION = "session"
    LINK = "link"


def _fits_a_path(name: str) -> str:
    if "/" in name or not name.strip("."):
        raise ValueError("must not contain a slash, or be only dots")
    return name


class NewUser(Request):
    name: Annotated[Name, AfterValidator(_fits_a_path)]
    role: Role
    can_reidentify: bool = False
    sso: bool = Field(False, description="The account waits for the single sign-on of this name.")


class UserChange(Change):
    role: Role | None = None
    can_reidentify: bool | None = None
    disabled: bool | None = None
    sso: bool | None = Field(None, description="Either way, the next single sign-on of this name binds anew.")


class UserOut(Reply):
    name: str
    role: Role
    can_reidentify: bool
    disabled: bool
    has_password: bool
    sso: bool


class NewToken(Request):
    label: Name | None = None
    days: int | None = Field(None, ge=1, le=36_500, description="Default: the most that the server allows.")


class TokenOut(Reply):
    id: int
    label: str | None
    created_at: datetime
    expires_at: datetime | None


class IssuedToken(TokenOut):
    token: str = Field(description="Shown once; only its hash is stored.")


class SignInLink(Reply):
    url: str
    expires_at: datetime


class PasswordSignIn(Request):
    name: Name
    password: str = Field(max_length=1024)


class LinkSignIn(Request):
    token: str = Field(max_length=200)
    switch: bool = Field(False, description="End the session of another user, if this browser has one.")


class PasswordChange(Request):
    password: str = Field(min_length=12, max_length=1024)
    current: str = Field("", max_length=1024, description="Needed if the user has a password already.")
