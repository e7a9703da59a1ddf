"""Whoever has seen an image's label, another's answer or its source name is never given that image to read."""

from collections.abc import Collection
from uuid import UUID

from sqlalchemy import ColumnElement, exists, func, insert, literal, select
from sqlalchemy.orm import Mapped, Session

from radloop.platform.database.engine import Database, chunks, insert_new
from radloop.rules.audit import record
from radloop.rules.projects.lock import lock_project
from radloop.rules.queue.leases import return_tasks
from radloop.schemas.queue import TaskState
from radloop.tables.images import Image
from radloop.tables.labels import Label
from radloop.tables.projects import Project
from radloop.tables.queue import Task, Unblinded
from radloop.tables.users import User


def unblind(db: Session, project: Project, image_ids: Collection[UUID], user: User) -> None:
    """Call, with the project locked, before showing `user` anything that a reader of these images may not see."""
    new = [
        image_id
        for chunk in chunks(image_ids)
        for image_id in db.scalars(select(Image.id).where(Image.id.in_(chunk), ~seen_by(user, Image.id)))
    ]
    if new:
        insert_new(db, Unblinded, [{"image_id": image_id, "user_id": user.id} for image_id in new])
        subject = new[0] if len(new) == 1 else None
        record(db, user, "image.unblind", project_id=project.id, subject=subject, images=len(new))
        _return_seen_tasks(db, project, user)


def unblind_project(db: Session, project: Project, user: User) -> None:
    """For every image that has been read or labelled so far."""
    unseen = select(Label.image_id, literal(user.id)).where(
        Label.project_id == project.id, ~seen_by(user, Label.image_id)
    )
    db.execute(insert(Unblinded).from_select(["image_id", "user_id"], unseen))
    _return_seen_tasks(db, project, user)


def unblind_for_listing(database: Database, project_id: int, image_ids: Collection[UUID], user: User) -> None:
    """For a request that otherwise only reads. It takes the lock only if something is new to the user."""
    with database.read() as db:
        known = select(func.count()).where(Unblinded.user_id == user.id, Unblinded.image_id.in_(image_ids))
        if db.scalar(known) == len(set(image_ids)):
            return
    with database.write() as db:
        unblind(db, lock_project(db, project_id), image_ids, user)


def seen_by(user: User, image_id: Mapped[UUID]) -> ColumnElement[bool]:
    return exists().where(Unblinded.image_id == image_id, Unblinded.user_id == user.id)


def _return_seen_tasks(db: Session, project: Project, user: User) -> None:
    held = select(Task).where(
        Task.project_id == project.id, Task.state == TaskState.HELD, Task.holder_id == user.id
    )
    return_tasks(db.scalars(held.where(seen_by(user, Task.image_id))), held_by=user)
