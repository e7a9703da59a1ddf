from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.errors import Conflict, Forbidden
from radloop.rules.audit import record
from radloop.schemas.projects import MemberOut, Membership
from radloop.schemas.users import Role
from radloop.tables.projects import Member, Project
from radloop.tables.users import User


def is_member(db: Session, project_id: int, user: User) -> bool:
    return db.get(Member, (project_id, user.id)) is not None


def require_member(db: Session, project_id: int, user: User) -> None:
    """Admins too: running the server gives no sight of images until an audited step grants it."""
    if not is_member(db, project_id, user):
        raise Forbidden(f"You are not a member of project {project_id}.")


def is_lead(db: Session, project_id: int, user: User) -> bool:
    """Every engineer and admin in the project is one."""
    member = db.get(Member, (project_id, user.id))
    return member is not None and (member.lead or user.role is not Role.READER)


def require_lead(db: Session, project_id: int, user: User) -> None:
    if not is_lead(db, project_id, user):
        raise Forbidden(f"This is for the leads of project {project_id}.")


def list_members(db: Session, project: Project) -> list[MemberOut]:
    members = select(User).join(Member).where(Member.project_id == project.id).order_by(User.folded_name)
    return [
        MemberOut(name=user.name, role=user.role, lead=is_lead(db, project.id, user))
        for user in db.scalars(members).all()
    ]


def add_member(db: Session, project: Project, user: User, change: Membership | None, *, by: User) -> None:
    """Without a `change`, a member stays what they are."""
    member = db.get(Member, (project.id, user.id))
    lead = change.lead if change else None
    if member is None and change and change.based_on:
        raise Conflict(f"Someone else has removed {user.name} from the project meanwhile.")
    if member is None or lead not in (None, member.lead):
        db.merge(Member(project_id=project.id, user_id=user.id, lead=bool(lead)))
        record(
            db,
            by,
            "member.change" if member else "member.add",
            project_id=project.id,
            subject=user.name,
            lead=bool(lead),
        )


def remove_member(db: Session, project: Project, user: User, *, by: User) -> None:
    if member := db.get(Member, (project.id, user.id)):
        db.delete(member)
        record(db, by, "member.remove", project_id=project.id, subject=user.name)
