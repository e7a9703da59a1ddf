"""Settling what readers disagree on. Their reads stay as they are."""

from uuid import UUID

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from radloop.errors import Conflict
from radloop.images.orm import Image, in_play
from radloop.labels.derive import current_reads, reads_of
from radloop.labels.orm import Label, Read
from radloop.labels.reads import add_read, describe_read, read_content, says
from radloop.labels.schemas import AttributedRead, Case, Disputes, ReadIn, ReadOut, Source
from radloop.projects.lock import lock_project
from radloop.projects.orm import Project
from radloop.queue.desk import study_views
from radloop.queue.leases import unblind
from radloop.queue.orm import Task
from radloop.queue.schemas import LIVE
from radloop.queue.second_reads import balance_tasks
from radloop.users.orm import User


def list_disputes(db: Session, project: Project, limit: int) -> Disputes:
    """Images whose readers differ, once every wanted read is in."""
    awaited = exists().where(Task.image_id == Label.image_id, Task.state.in_(LIVE))
    disputed = (
        select(Label.image_id)
        .join(Image)
        .where(Label.project_id == project.id, Label.disputed, in_play(project), ~awaited)
    )
    total = db.scalar(disputed.with_only_columns(func.count(Label.image_id))) or 0
    return Disputes(total=total, image_ids=list(db.scalars(disputed.order_by(Image.draw).limit(limit))))


def open_case(db: Session, image: Image, *, by: User) -> Case:
    """Everyone's answers. Whoever has seen them is never given the image to read."""
    project = lock_project(db, image.project_id)
    reads = reads_of(db, [image.id])[image.id]
    unblind(db, project, image, by)
    return Case(
        views=study_views(db, image, by),
        reads=[
            AttributedRead(
                user=db.get_one(User, read.user_id).name,
                source=read.source,
                **vars(describe_read(project, read)),
            )
            for read in current_reads(reads)
        ],
    )


def adjudicate(db: Session, project_id: int, image_id: UUID, given: ReadIn, *, by: User) -> ReadOut:
    project = lock_project(db, project_id)
    reads, content = reads_of(db, [image_id])[image_id], read_content(db, project, image_id, given)
    if not reads:
        raise Conflict("Nobody has read this image yet, so there is nothing to adjudicate.")
    earlier = [read for read in reads if read.source is Source.ADJUDICATION]
    if earlier and says(earlier[-1], content):
        return describe_read(project, earlier[-1])
    read = Read(
        user_id=by.id, source=Source.ADJUDICATION, revision=len(earlier) + 1, seconds=given.seconds, **content
    )
    add_read(db, project, read, reads, by)
    balance_tasks(db, project, [image_id])
    return describe_read(project, read)
