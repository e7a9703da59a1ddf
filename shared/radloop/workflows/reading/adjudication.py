"""Settling what readers disagree on. Their reads stay as they are."""

from typing import Any
from uuid import UUID

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from radloop.errors import Conflict
from radloop.rules.boxes.imported import imported_boxes
from radloop.rules.labels.derive import current_reads, reads_of, standing_adjudication, store_labels
from radloop.rules.projects.lock import lock_project
from radloop.rules.queue.blinding import unblind
from radloop.rules.queue.second_reads import balance_tasks
from radloop.schemas.labels import (
    AdjudicationIn,
    AttributedRead,
    AttributedSkip,
    Case,
    Disputes,
    ReadOut,
    Settled,
    Source,
)
from radloop.schemas.queue import LIVE
from radloop.tables.images import Image, is_usable
from radloop.tables.labels import Label, Read, is_standing
from radloop.tables.projects import Project
from radloop.tables.queue import Skip, Task
from radloop.tables.users import User
from radloop.workflows.reading.reader_view import study_views
from radloop.workflows.reading.reads import add_read, describe_read, read_content, says


def list_disputes(db: Session, project: Project, limit: int, offset: int = 0) -> Disputes:
    """Images whose readers differ, once every wanted read is in."""
    awaited = exists().where(Task.image_id == Label.image_id, Task.state.in_(LIVE))
    disputed = (
        select(Label.image_id)
        .join(Image)
        .where(Label.project_id == project.id, Label.disputed, is_usable(project), ~awaited)
    )
    total = db.scalar(disputed.with_only_columns(func.count(Label.image_id))) or 0
    page = disputed.order_by(Image.random_key).limit(limit).offset(offset)
    return Disputes(total=total, image_ids=list(db.scalars(page)))


def list_settled(db: Session, project: Project, limit: int) -> list[Settled]:
    """Newest first. It gives no answers, so that it unblinds nobody."""
    latest = func.max(Read.id).filter(Read.source == Source.ADJUDICATION).label("read_id")
    cases = (
        select(latest, func.count().label("revision"))
        .join(Label, Label.image_id == Read.image_id)
        .where(Label.project_id == project.id, Label.source == Source.ADJUDICATION, is_standing())
        .group_by(Read.image_id)
        .subquery()
    )
    settled = (
        select(Read.image_id, cases.c.revision, User.name.label("user"), Read.created_at)
        .join(cases, cases.c.read_id == Read.id)
        .join(User)
    )
    return [Settled.model_validate(row) for row in db.execute(settled.order_by(Read.id.desc()).limit(limit))]


def open_case(db: Session, image: Image, *, by: User) -> Case:
    """Everyone's answers. Whoever has seen them is never given the image to read."""
    project = lock_project(db, image.project_id)
    reads = reads_of(db, [image.id])[image.id]
    skips = (
        select(User.name.label("user"), Skip.reason, Skip.comment).join(Skip).where(Skip.image_id == image.id)
    )
    unblind(db, project, [image.id], by)
    return Case(
        revision=len(reads),
        skips=[AttributedSkip.model_validate(row) for row in db.execute(skips)],
        views=study_views(db, image, by),
        imported_boxes=imported_boxes(db, project, [image.id])[image.id],
        reads=[
            AttributedRead(
                user=db.get_one(User, read.user_id).name,
                source=read.source,
                reader=read.reader,
                **vars(describe_read(project, read)),
            )
            for read in current_reads(reads)
        ],
    )


def adjudicate(db: Session, project_id: int, image_id: UUID, given: AdjudicationIn, *, by: User) -> ReadOut:
    project, reads = _locked_case(db, project_id, image_id)
    standing = standing_adjudication(reads)
    content = read_content(db, project, image_id, given, standing)
    if standing and says(standing, content):
        return describe_read(project, standing)
    _check_seen(db, reads, given.based_on, by)
    return describe_read(project, _append(db, project, reads, content | {"seconds": given.seconds}, by))


def reopen(db: Session, project_id: int, image_id: UUID, based_on: int | None, *, by: User) -> None:
    """Back to what the readers say. Reads are append-only, so this is an adjudication with no answers."""
    project, reads = _locked_case(db, project_id, image_id)
    if standing_adjudication(reads):
        _check_seen(db, reads, based_on, by)
        _append(
            db,
            project,
            reads,
            {"project_id": project.id, "image_id": image_id, "answers": {}, "boxes": []},
            by,
        )


def _locked_case(db: Session, project_id: int, image_id: UUID) -> tuple[Project, list[Read]]:
    project = lock_project(db, project_id)
    if db.get(Label, image_id) is None:
        raise Conflict("Nobody has read this image yet, so there is nothing to adjudicate.")
    return project, reads_of(db, [image_id])[image_id]


def _check_seen(db: Session, reads: list[Read], based_on: int | None, by: User) -> None:
    if based_on == len(reads):
        return
    standing = standing_adjudication(reads)
    if standing and standing.user_id != by.id:
        name = db.get_one(User, standing.user_id).name
        raise Conflict(f"{name} has settled this case, and you have not seen their answer.")
    if based_on is not None:
        raise Conflict("This case has changed since you opened it.")


def _append(db: Session, project: Project, reads: list[Read], content: dict[str, Any], by: User) -> Read:
    revision = 1 + sum(read.source is Source.ADJUDICATION for read in reads)
    read = Read(user_id=by.id, source=Source.ADJUDICATION, revision=revision, **content)
    add_read(db, project, read, by)
    store_labels(db, project, {read.image_id: [*reads, read]})
    balance_tasks(db, project, [read.image_id])
    return read
