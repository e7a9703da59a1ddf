"""The way in for whoever runs the server. There is never a default password."""

from itertools import chain, count

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.rules.users.accounts import create_user, find_user
from radloop.schemas.users import NewUser, Role
from radloop.tables.users import User


def ensure_admin(db: Session) -> User:
    """The oldest admin who can use a link. Without one, as on a new server, that is a new user named `admin`."""
    usable = select(User).where(User.role == Role.ADMIN, ~User.disabled, ~User.sso)
    if oldest := db.scalar(usable.order_by(User.id).limit(1)):
        return oldest
    names = chain(["admin"], (f"admin-{number}" for number in count(2)))
    return create_user(
        db, NewUser(name=next(name for name in names if not find_user(db, name)), role=Role.ADMIN), by=None
    )
