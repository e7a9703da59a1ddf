"""The way in for whoever runs the server. There is never a default password."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.users.accounts import create_user
from radloop.users.orm import User
from radloop.users.schemas import NewUser, Role


def ensure_admin(db: Session) -> User:
    """The oldest admin who is not disabled. On a new server, that is a new user named `admin`."""
    oldest = db.scalar(select(User).where(User.role == Role.ADMIN, ~User.disabled).order_by(User.id).limit(1))
    return oldest or create_user(db, NewUser(name="admin", role=Role.ADMIN), by=None)
