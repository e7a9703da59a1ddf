"""Limits on guessing passwords. They are kept in the database, so they hold across API processes and restarts."""

import math
from collections.abc import Callable
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import TooManyAttempts
from radloop.schemas.base import fold
from radloop.tables.base import utcnow
from radloop.tables.users import PasswordAttempt

WINDOW = timedelta(minutes=15)
# Wrong passwords within the window. One computer alone cannot lock a user out of the others.
_FOR_A_NAME_FROM_AN_ADDRESS = 5
_FOR_A_NAME = 20
_FROM_AN_ADDRESS = 100


def try_password(backend: Backend, name: str, address: str, is_right: Callable[[], bool]) -> bool:
    """The attempt is noted before it is made, so that guesses sent at once count against each other.

    An unknown name is treated like a known one.
    """
    attempt = PasswordAttempt(name=backend.keys.digest("sign-in", fold(name)), address=address, at=utcnow())
    same_name = PasswordAttempt.name == attempt.name
    same_address = PasswordAttempt.address == address
    with backend.database.write() as db:
        db.execute(delete(PasswordAttempt).where(PasswordAttempt.at < attempt.at - WINDOW))
        db.add(attempt)
    others = (
        select(PasswordAttempt.at).where(PasswordAttempt.id != attempt.id).order_by(PasswordAttempt.at.desc())
    )
    limits = {
        same_name & same_address: _FOR_A_NAME_FROM_AN_ADDRESS,
        same_name: _FOR_A_NAME,
        same_address: _FROM_AN_ADDRESS,
    }
    with backend.database.read() as db:
        full_since = [
            at
            for which, most in limits.items()
            if (at := db.scalar(others.where(which).offset(most - 1).limit(1)))
        ]
    if full_since:
        with backend.database.write() as db:
            db.execute(delete(PasswordAttempt).where(PasswordAttempt.id == attempt.id))
        raise TooManyAttempts(math.ceil((max(full_since) + WINDOW - attempt.at).total_seconds()))
    if right := is_right():
        with backend.database.write() as db:
            db.execute(delete(PasswordAttempt).where(same_name, same_address))
    return right


def clear_attempts(db: Session, backend: Backend, name: str) -> None:
    db.execute(
        delete(PasswordAttempt).where(PasswordAttempt.name == backend.keys.digest("sign-in", fold(name)))
    )
