"""Ways into a browser session. Each returns the session's secret."""

from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy.orm import Session

from radloop.audit.log import record
from radloop.database.engine import Database
from radloop.errors import Forbidden, NotSignedIn
from radloop.users import tokens
from radloop.users.accounts import find_user
from radloop.users.orm import Token, User
from radloop.users.schemas import PasswordChange, TokenKind

_hasher = PasswordHasher()


def sign_in_with_password(database: Database, name: str, password: str) -> tuple[User, str]:
    with database.read() as db:
        user = find_user(db, name)
    # Hashing is slow, so it happens outside the write transaction.
    correct = _verify(user.password_hash if user else None, password)
    with database.write() as db:
        if user and correct and not user.disabled:
            record(db, user, "sign_in", method="password")
            return user, _new_session(db, user)
        # An unknown name is not recorded: people type their password into that field.
        record(db, None, "sign_in.fail", subject=user.name if user else None)
    raise NotSignedIn("The name or the password is wrong.")


def sign_in_with_link(db: Session, secret: str) -> tuple[User, str]:
    """Use up the link. The old password and sessions end, so that a link also serves as a reset."""
    user = tokens.owner(db, secret, TokenKind.LINK)
    if user is None or not tokens.revoke(db, tokens.matches(secret, TokenKind.LINK)):
        raise NotSignedIn("This link has been used or has expired. Ask an admin for a new one.")
    user.password_hash = None
    _end_sessions(db, user)
    record(db, user, "sign_in", method="link")
    return user, _new_session(db, user)


def set_password(database: Database, user: User, change: PasswordChange) -> str:
    """Every other session ends."""
    if user.has_password and not _verify(user.password_hash, change.current):
        raise Forbidden("The current password is wrong.")
    password_hash = _hasher.hash(change.password)
    with database.write() as db:
        db.get_one(User, user.id).password_hash = password_hash
        _end_sessions(db, user)
        record(db, user, "password.change")
        return _new_session(db, user)


def sign_out(db: Session, user: User, secret: str) -> None:
    if tokens.revoke(db, tokens.matches(secret, TokenKind.SESSION)):
        record(db, user, "sign_out")


def _new_session(db: Session, user: User) -> str:
    return tokens.issue(db, user, TokenKind.SESSION)[1]


def _end_sessions(db: Session, user: User) -> None:
    tokens.revoke(db, Token.user_id == user.id, Token.kind == TokenKind.SESSION)


def _verify(password_hash: str | None, password: str) -> bool:
    """Takes as long for an unknown user as for a known one."""
    try:
        _hasher.verify(password_hash or _decoy_hash(), password)
    except VerificationError:
        return False
    return password_hash is not None


@cache
def _decoy_hash() -> str:
    return _hasher.hash("")
