"""Ways into a browser session. Each returns the session's secret."""

from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Conflict, Forbidden, NotSignedIn
from radloop.rules.audit import record
from radloop.rules.users import throttle, tokens
from radloop.rules.users.accounts import find_user
from radloop.schemas.users import LinkSignIn, PasswordChange, TokenKind
from radloop.tables.users import Token, User

_hasher = PasswordHasher()


def sign_in_with_password(backend: Backend, name: str, password: str, address: str) -> tuple[User, str]:
    _require_passwords(backend)
    with backend.database.read() as db:
        user = find_user(db, name)
    stored = user.password_hash if user and not (user.disabled or user.sso) else None
    correct = throttle.try_password(backend, name, address, lambda: _verify(stored, password))
    with backend.database.write() as db:
        if user and correct:
            record(db, user, "sign_in", method="password", address=address)
            return user, tokens.issue_session(db, user, backend.settings)
        # An unknown name is not recorded: people type their password into that field.
        record(db, None, "sign_in.fail", subject=user.name if user else None, address=address)
    raise NotSignedIn("The name or the password is wrong.")


def sign_in_with_link(backend: Backend, link: LinkSignIn, session: str) -> tuple[User, str]:
    """Use up the link. The old password and sessions end, so that a link also serves as a reset.

    `session` is the browser's present one. An admin who only tries a link must not become its user.
    """
    with backend.database.write() as db:
        user = tokens.owner(db, link.token, TokenKind.LINK)
        present = tokens.owner(db, session, TokenKind.SESSION)
        if user and present and present is not user:
            if not link.switch:
                raise Conflict(
                    f"This link is for {user.name}, and you are signed in as {present.name}. It has not been used."
                )
            sign_out(db, present, session)
        if user is None or not tokens.revoke(db, tokens.matches(link.token, TokenKind.LINK)):
            raise NotSignedIn("This link has been used or has expired. Ask an admin for a new one.")
        user.password_hash = None
        _end_sessions(db, user)
        throttle.clear_attempts(db, backend, user.name)
        record(db, user, "sign_in", method="link")
        return user, tokens.issue_session(db, user, backend.settings)


def set_password(backend: Backend, user: User, change: PasswordChange, address: str) -> str:
    """Every other session ends."""
    _require_passwords(backend)
    if user.sso:
        raise Forbidden("You sign in through your organisation, so you have no password here.")
    if user.has_password and not throttle.try_password(
        backend, user.name, address, lambda: _verify(user.password_hash, change.current)
    ):
        raise Forbidden("The current password is wrong.")
    password_hash = _hasher.hash(change.password)
    with backend.database.write() as db:
        db.get_one(User, user.id).password_hash = password_hash
        _end_sessions(db, user)
        record(db, user, "password.change")
        return tokens.issue_session(db, user, backend.settings)


def sign_out(db: Session, user: User, secret: str) -> None:
    if tokens.revoke(db, tokens.matches(secret, TokenKind.SESSION)):
        record(db, user, "sign_out")


def _require_passwords(backend: Backend) -> None:
    if not backend.settings.passwords:
        raise Forbidden("Passwords are turned off on this server.")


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
