"""What a reader may know: their own tasks and answers, and why the queue is empty. Nothing of anyone else's."""

from datetime import timedelta
from uuid import UUID

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from radloop.rules.images.access import shown_to
from radloop.rules.labels.derive import latest_by_reader, reads_of
from radloop.rules.queue.leases import given_task
from radloop.schemas.images import DELETED
from radloop.schemas.imaging import ViewOut
from radloop.schemas.jobs import ACTIVE, JobKind
from radloop.schemas.labels import Source
from radloop.schemas.queue import Desk, SkipOut, TaskDetail, TaskState, WhenEmpty
from radloop.tables.base import utcnow
from radloop.tables.flags import Flag
from radloop.tables.images import Image
from radloop.tables.jobs import Job
from radloop.tables.labels import Read
from radloop.tables.projects import Project
from radloop.tables.queue import Skip, Task
from radloop.tables.users import User
from radloop.workflows.reading.reads import describe_read
from radloop.workflows.reading.skips import skips_of

_HISTORY = 50
_MOST_VIEWS = 12


def desk(db: Session, project: Project, reader: User) -> Desk:
    mine = (
        Read.project_id == project.id,
        Read.user_id == reader.id,
        Read.source == Source.READER,
        Read.revision == 1,
    )
    count = select(func.count()).where(*mine)
    read = select(Read.created_at, Read.task_id).join(Image).where(*mine).order_by(Read.id.desc())
    skipped = (
        select(Skip.created_at, Skip.task_id)
        .join(Task, (Task.id == Skip.task_id) & (Task.image_id == Skip.image_id))
        .join(Image, Image.id == Skip.image_id)
        .where(Skip.user_id == reader.id, Task.project_id == project.id)
        .order_by(Skip.created_at.desc())
    )
    finished = [
        row
        for query in (read, skipped)
        for row in db.execute(query.where(Image.status.not_in(DELETED)).limit(_HISTORY))
    ]
    finished.sort(key=lambda row: row.created_at, reverse=True)
    return Desk(
        reads=db.scalar(count) or 0,
        reads_this_shift=db.scalar(count.where(Read.created_at > utcnow() - timedelta(hours=12))) or 0,
        recent_tasks=list(dict.fromkeys(row.task_id for row in finished))[:_HISTORY],
        when_empty=_why_empty(db, project, reader),
    )


def task_detail(db: Session, task_id: UUID, reader: User) -> TaskDetail:
    task, _ = given_task(db, task_id, reader)
    project = db.get_one(Project, task.project_id)
    flags = select(Flag.comment).where(Flag.task_id == task.id, Flag.user_id == reader.id)
    read = latest_by_reader(reads_of(db, [task.image_id])[task.image_id]).get(reader.id)
    return TaskDetail(
        task_id=task.id,
        views=study_views(db, db.get_one(Image, task.image_id), reader),
        read=describe_read(project, read) if read else None,
        flag=db.scalar(flags.order_by(Flag.id.desc()).limit(1)),
        skips=[SkipOut.model_validate(skip) for skip in skips_of(db, task, reader)],
    )


def study_views(db: Session, image: Image, user: User) -> list[ViewOut]:
    """The image, then the other views of its study."""
    others = select(Image).where(shown_to(image.project_id, user), Image.id != image.id)
    others = others.where(Image.study_uid == image.study_uid, Image.patient_id == image.patient_id)
    return [
        ViewOut.model_validate(each)
        for each in (image, *db.scalars(others.order_by(Image.random_key).limit(_MOST_VIEWS)))
    ]


def _why_empty(db: Session, project: Project, reader: User) -> WhenEmpty:
    tasks = exists().where(Task.project_id == project.id)
    reasons = {
        WhenEmpty.HELD_BY_OTHERS: tasks.where(Task.state == TaskState.HELD, Task.holder_id != reader.id),
        WhenEmpty.FOR_OTHER_READERS: tasks.where(Task.state == TaskState.OPEN),
        WhenEmpty.CYCLE_RUNNING: exists().where(
            Job.project_id == project.id, Job.kind == JobKind.CYCLE, Job.state.in_(ACTIVE)
        ),
        WhenEmpty.ALL_DONE: exists().where(Image.project_id == project.id),
    }
    return next(
        (reason for reason, applies in reasons.items() if db.scalar(select(applies))), WhenEmpty.NO_IMAGES
    )
