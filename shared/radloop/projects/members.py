from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.audit.log import record
from radloop.errors import Forbidden
from radloop.projects.orm import Member, Project
from radloop.users.orm import User


def is_member(db: Session, project_id: int, user: User) -> bool:
    return db.get(Member, (project_id, user.id)) is not None


def require_member(db: Session, project_id: int, user: User) -> None:
    """Admins too: running the server gives no sight of images until an audited step grants it."""
    if not is_member(db, project_id, user):
        raise Forbidden(f"You are not a member of project {project_id}.")


def list_members(db: Session, project: Project) -> list[User]:
    members = select(User).join(Member).where(Member.project_id == project.id)
    return list(db.scalars(members.order_by(User.folded_name)))


def add_member(db: Session, project: Project, user: User, *, by: User) -> None:
    if not is_member(db, project.id, user):
        db.add(Member(project_id=project.id, user_id=user.id))
        record(db, by, "member.add", project_id=project.id, subject=user.name)


def remove_member(db: Session, project: Project, user: User, *, by: User) -> None:
    if member := db.get(Member, (project.id, user.id)):
        db.delete(member)
        record(db, by, "member.remove", project_id=project.id, subject=user.name)
