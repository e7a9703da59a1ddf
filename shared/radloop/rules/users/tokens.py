"""API tokens, browser sessions and one-time links. Only hashes are stored."""

import hashlib
import secrets
from datetime import timedelta

from sqlalchemy import ColumnElement, and_, bindparam, or_, select, update
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Conflict, Invalid, NotFound, NotSignedIn
from radloop.platform.settings import Settings
from radloop.rules.audit import record
from radloop.schemas.users import IssuedToken, NewToken, SignInLink, TokenKind
from radloop.tables.base import utcnow
from radloop.tables.users import Token, User

_LINK_LIFETIME = timedelta(days=7)
_LIVE = and_(
    Token.revoked_at.is_(None),
    or_(Token.expires_at.is_(None), Token.expires_at > bindparam("now", callable_=utcnow)),
)
_OWNER = (
    select(User, Token.id, Token.used_at)
    .join(Token)
    .where(Token.digest == bindparam("digest"), Token.kind == bindparam("kind"), _LIVE, ~User.disabled)
)


def issue(
    db: Session, user: User, kind: TokenKind, lifetime: timedelta | None, label: str | None = None
) -> tuple[Token, str]:
    secret = f"rl_{secrets.token_urlsafe(32)}"
    now = utcnow()
    token = Token(user_id=user.id, kind=kind, digest=_digest(secret), label=label, used_at=now)
    token.expires_at = now + lifetime if lifetime else None
    db.add(token)
    db.flush()
    return token, secret


def issue_session(db: Session, user: User, settings: Settings) -> str:
    return issue(db, user, TokenKind.SESSION, timedelta(hours=settings.session_hours))[1]


def issue_api_token(
    db: Session, user: User, new: NewToken, most_days: int | None, *, by: User | None
) -> IssuedToken:
    if new.days and most_days and new.days > most_days:
        raise Invalid(f"On this server a token lasts at most {most_days} days.")
    days = new.days or most_days
    token, secret = issue(db, user, TokenKind.API, timedelta(days=days) if days else None, new.label)
    record(db, by, "token.create", subject=user.name, token_id=token.id)
    return IssuedToken.model_validate(vars(token) | {"token": secret})


def issue_link(db: Session, user: User, base_url: str, *, by: User | None) -> SignInLink:
    """An invitation or a password reset. It replaces the user's earlier links."""
    if user.sso:
        raise Conflict(f"{user.name!r} signs in through single sign-on, and needs no link.")
    revoke(db, Token.user_id == user.id, Token.kind == TokenKind.LINK)
    token, secret = issue(db, user, TokenKind.LINK, _LINK_LIFETIME)
    record(db, by, "link.create", subject=user.name)
    # In the fragment, the secret reaches no proxy's log and no mail scanner's fetch.
    return SignInLink.model_validate({"url": f"{base_url}/welcome#{secret}", "expires_at": token.expires_at})


def authenticate(backend: Backend, secret: str, kind: TokenKind, *, active: bool, name: str | None) -> User:
    """A session also ends when it lies idle.

    `active` is whether a person is behind this request, and `name` who it says that is.
    """
    with backend.database.read() as db:
        found = db.execute(_OWNER, {"digest": _digest(secret), "kind": kind}).first()
    if found is None:
        raise NotSignedIn("The token or session is unknown, has expired or was revoked.")
    user, token_id, used_at = found
    if name not in (None, user.name):
        raise NotSignedIn("Someone else has signed in on this browser. Sign in again.")
    if kind is TokenKind.SESSION:
        limit = timedelta(minutes=backend.settings.idle_minutes)
        if used_at is None or (idle := utcnow() - used_at) > limit:
            raise NotSignedIn("The session ended after lying idle. Sign in again.")
        if active and idle > limit / 30:  # so that few requests write
            with backend.database.write() as db:
                db.execute(update(Token).where(Token.id == token_id).values(used_at=utcnow()))
    return user


def owner(db: Session, secret: str, kind: TokenKind) -> User | None:
    return db.scalar(select(User).join(Token).where(matches(secret, kind), _LIVE, ~User.disabled))


def matches(secret: str, kind: TokenKind) -> ColumnElement[bool]:
    return and_(Token.digest == _digest(secret), Token.kind == kind)


def revoke(db: Session, *which: ColumnElement[bool]) -> bool:
    """Whether any live token matched."""
    live = update(Token).where(_LIVE, *which).execution_options(synchronize_session=False)
    return bool(db.scalars(live.values(revoked_at=utcnow()).returning(Token.id)).all())


def list_api_tokens(db: Session, user: User) -> list[Token]:
    mine = select(Token).where(Token.user_id == user.id, Token.kind == TokenKind.API, _LIVE)
    return list(db.scalars(mine.order_by(Token.id)))


def revoke_api_token(db: Session, user: User, token_id: int, *, by: User) -> None:
    if not revoke(db, Token.id == token_id, Token.user_id == user.id):
        raise NotFound(f"{user.name!r} has no live token {token_id}.")
    record(db, by, "token.revoke", subject=user.name, token_id=token_id)


def _digest(secret: str) -> bytes:
    # 256 random bits need no slow hash.
    return hashlib.sha256(secret.encode()).digest()
