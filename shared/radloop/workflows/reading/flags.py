from uuid import UUID

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from radloop.errors import Invalid, NotFound
from radloop.rules.audit import record
from radloop.rules.queue.blinding import seen_by
from radloop.rules.queue.leases import leased_task
from radloop.schemas.flags import FlagOut
from radloop.schemas.users import Role
from radloop.tables.base import utcnow
from radloop.tables.flags import Flag
from radloop.tables.images import Image
from radloop.tables.projects import Project
from radloop.tables.users import User


def raise_flag(db: Session, task_id: UUID, comment: str, *, by: User) -> None:
    """Repeating it changes nothing. Other words are a further flag, so that no lead resolves what they never saw."""
    project, task = leased_task(db, task_id, by)
    image = db.get_one(Image, task.image_id)
    if image.is_erased:
        raise Invalid("This image's patient has been erased, so radloop can no longer say who they are.")
    if image.synthetic:
        raise Invalid("This image is synthetic, so there is no patient to warn.")
    same = exists().where(Flag.task_id == task.id, Flag.user_id == by.id, Flag.comment == comment)
    if not db.scalar(select(same)):
        db.add(
            Flag(
                project_id=project.id, image_id=task.image_id, task_id=task.id, user_id=by.id, comment=comment
            )
        )
        record(db, by, "flag.raise", project_id=project.id, subject=task.image_id)


def list_flags(db: Session, project: Project, user: User, limit: int, offset: int) -> list[FlagOut]:
    """Open ones first, and the newest first among them."""
    seen = seen_by(user, Flag.image_id)
    flags = select(Flag, User.name, seen).join(User).where(Flag.project_id == project.id)
    return [
        FlagOut.model_validate(
            vars(flag)
            | {"reader": name, "comment": flag.comment if is_seen or user.role is not Role.READER else None}
        )
        for flag, name, is_seen in db.execute(
            flags.order_by(Flag.resolved_at.is_not(None), Flag.id.desc()).limit(limit).offset(offset)
        )
    ]


def count_open_flags(db: Session, project: Project) -> int:
    return (
        db.scalar(select(func.count()).where(Flag.project_id == project.id, Flag.resolved_at.is_(None))) or 0
    )


def set_resolved(db: Session, project: Project, flag_id: int, resolved: bool, *, by: User) -> None:
    flag = db.get(Flag, flag_id)
    if flag is None or flag.project_id != project.id:
        raise NotFound(f"This project has no flag {flag_id}.")
    if resolved != (flag.resolved_at is not None):
        flag.resolved_at = utcnow() if resolved else None
        record(
            db,
            by,
            "flag.resolve" if resolved else "flag.reopen",
            project_id=project.id,
            subject=flag.image_id,
        )
