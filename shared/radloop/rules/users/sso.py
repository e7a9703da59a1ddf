"""From an OpenID provider's verified claims to a user. The provider's groups set the role at every sign-in."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Forbidden
from radloop.platform.settings import Oidc
from radloop.rules.audit import record
from radloop.rules.users import tokens
from radloop.rules.users.accounts import create_user, find_user
from radloop.schemas.users import NewUser, Role
from radloop.tables.users import Token, User


def sign_in_with_claims(backend: Backend, provider: Oidc, claims: Mapping[str, Any], address: str) -> str:
    """Returns the session's secret."""
    subject = f"{claims['iss']} {claims['sub']}"
    role = _role(provider, claims)
    with backend.database.write() as db:
        user = db.scalar(select(User).where(User.sso_subject == subject))
        if role and not user:
            user = _first_visit(db, subject, role, _claim(claims, provider.name_claim), provider.name_claim)
        if role and user and not user.disabled:
            if user.role is not role:
                user.role = role
                record(db, None, "user.change", subject=user.name, role=role)
            record(db, user, "sign_in", method="oidc", address=address)
            return tokens.issue_session(db, user, backend.settings)
        if user and not role:
            tokens.revoke(db, Token.user_id == user.id)
        record(db, None, "sign_in.fail", subject=user.name if user else None, method="oidc", address=address)
    raise Forbidden(
        "Your account here is disabled." if role else "You are in none of the groups that may use radloop."
    )


def _role(provider: Oidc, claims: Mapping[str, Any]) -> Role | None:
    """The highest that any of their groups gives."""
    groups = _claim(claims, provider.groups_claim)
    groups = groups if isinstance(groups, list) else [groups]  # some providers send a single one as text
    giving = {Role.ADMIN: provider.admins, Role.ENGINEER: provider.engineers, Role.READER: provider.readers}
    return next((role for role, names in giving.items() if any(name in groups for name in names)), None)


def _claim(claims: Any, path: str) -> Any:
    """Such as `groups`, or Keycloak's `realm_access.roles`."""
    for name in [path] if path in claims else path.split("."):
        claims = claims.get(name) if isinstance(claims, Mapping) else None
    return claims


def _first_visit(db: Session, subject: str, role: Role, name: Any, claim: str) -> User:
    """A name never takes over an account by itself: at many providers, people can change their own."""
    try:
        new = NewUser(name=name, role=role, sso=True)
    except ValidationError:
        raise Forbidden(
            f"The provider sent no usable name in `{claim}`. See RADLOOP_OIDC__NAME_CLAIM."
        ) from None
    user = find_user(db, new.name) or create_user(db, new, by=None)
    if not user.sso or user.sso_subject:
        raise Forbidden(
            f"Another account is named {user.name!r}. If it is yours, an admin can move it to single sign-on."
        )
    user.sso_subject = subject
    user.password_hash = None
    return user
