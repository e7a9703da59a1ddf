"""API tokens, browser sessions and one-time links. Only hashes are stored."""

import hashlib
import secrets
from datetime import timedelta

from sqlalchemy import ColumnElement, and_, or_, select, update
from sqlalchemy.orm import Session

from radloop.audit.log import record
from radloop.database.base import utcnow
from radloop.errors import NotFound
from radloop.users.orm import Token, User
from radloop.users.schemas import IssuedToken, SignInLink, TokenKind

LIFETIMES = {TokenKind.SESSION: timedelta(hours=12), TokenKind.LINK: timedelta(days=7)}


def issue(db: Session, user: User, kind: TokenKind, label: str | None = None) -> tuple[Token, str]:
    secret = f"rl_{secrets.token_urlsafe(32)}"
    expires_at = utcnow() + LIFETIMES[kind] if kind in LIFETIMES else None
    token = Token(user_id=user.id, kind=kind, digest=_digest(secret), label=label, expires_at=expires_at)
    db.add(token)
    db.flush()
    return token, secret


def issue_api_token(db: Session, user: User, label: str | None, *, by: User | None) -> IssuedToken:
    token, secret = issue(db, user, TokenKind.API, label)
    record(db, by, "token.create", subject=user.name, token_id=token.id)
    return IssuedToken(id=token.id, label=label, created_at=token.created_at, token=secret)


def issue_link(db: Session, user: User, base_url: str, *, by: User | None) -> SignInLink:
    """An invitation or a password reset. It replaces the user's earlier links."""
    revoke(db, Token.user_id == user.id, Token.kind == TokenKind.LINK)
    token, secret = issue(db, user, TokenKind.LINK)
    record(db, by, "link.create", subject=user.name)
    # In the fragment, the secret reaches no proxy's log and no mail scanner's fetch.
    return SignInLink.model_validate({"url": f"{base_url}/welcome#{secret}", "expires_at": token.expires_at})


def owner(db: Session, secret: str, kind: TokenKind) -> User | None:
    return db.scalar(select(User).join(Token).where(matches(secret, kind), ~User.disabled))


def matches(secret: str, kind: TokenKind) -> ColumnElement[bool]:
    return and_(Token.digest == _digest(secret), Token.kind == kind, _live())


def revoke(db: Session, *which: ColumnElement[bool]) -> bool:
    """Whether any live token matched."""
    revoked = db.scalars(update(Token).where(_live(), *which).values(revoked_at=utcnow()).returning(Token.id))
    return bool(revoked.all())


def list_api_tokens(db: Session, user: User) -> list[Token]:
    mine = select(Token).where(Token.user_id == user.id, Token.kind == TokenKind.API, _live())
    return list(db.scalars(mine.order_by(Token.id)))


def revoke_api_token(db: Session, user: User, token_id: int, *, by: User) -> None:
    if not revoke(db, Token.id == token_id, Token.user_id == user.id):
        raise NotFound(f"{user.name!r} has no live token {token_id}.")
    record(db, by, "token.revoke", subject=user.name, token_id=token_id)


def _live() -> ColumnElement[bool]:
    return and_(Token.revoked_at.is_(None), or_(Token.expires_at.is_(None), Token.expires_at > utcnow()))


def _digest(secret: str) -> bytes:
    # 256 random bits need no slow hash.
    return hashlib.sha256(secret.encode()).digest()
