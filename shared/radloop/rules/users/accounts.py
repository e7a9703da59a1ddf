from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.errors import Conflict, NotFound
from radloop.rules.audit import record
from radloop.rules.users import tokens
from radloop.schemas.base import fold
from radloop.schemas.users import NewUser, Role, TokenKind, UserChange
from radloop.tables.users import Token, User


def find_user(db: Session, name: str) -> User | None:
    return db.scalar(select(User).where(User.folded_name == fold(name)))


def get_user(db: Session, name: str) -> User:
    if user := find_user(db, name):
        return user
    raise NotFound(f"There is no user named {name!r}.")


def list_users(db: Session) -> list[User]:
    return list(db.scalars(select(User).order_by(User.folded_name)))


def create_user(db: Session, new: NewUser, *, by: User | None) -> User:
    if find_user(db, new.name):
        raise Conflict(f"There is already a user named {new.name!r}.")
    user = User(folded_name=fold(new.name), **new.model_dump())
    db.add(user)
    db.flush()
    record(db, by, "user.create", subject=user.name, role=user.role, can_reidentify=user.can_reidentify)
    return user


def change_user(db: Session, name: str, change: UserChange, *, by: User) -> User:
    # Locked first, so that two admins cannot each remove the other.
    admins = db.scalars(select(User).where(User.role == Role.ADMIN).order_by(User.id).with_for_update()).all()
    user = get_user(db, name)
    change.changes_to(user)
    changes = change.model_dump(exclude_none=True)
    for field, value in changes.items():
        setattr(user, field, value)
    if change.sso is not None:
        user.sso_subject = None
    if change.disabled:  # so that enabling the user again revives nothing
        tokens.revoke(db, Token.user_id == user.id)
    if change.sso:  # the password only lies idle, until their first single sign-on
        tokens.revoke(db, Token.user_id == user.id, Token.kind == TokenKind.LINK)
    if not any(each.role is Role.ADMIN and not each.disabled for each in (*admins, user)):
        raise Conflict("This is the last admin. Make another one first.")
    record(db, by, "user.change", subject=user.name, **changes)
    return user
