"""A reader's answer to a task."""

from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.audit.log import record
from radloop.labels.answers import answers_by_key, answers_by_name
from radloop.labels.derive import refresh_labels
from radloop.labels.orm import Read
from radloop.labels.schemas import ReadIn, ReadOut, Source
from radloop.queue.leases import close_task, leased_task
from radloop.queue.schemas import TaskState
from radloop.users.orm import User


def save_read(db: Session, task_id: UUID, given: ReadIn, *, by: User) -> ReadOut:
    """Keep the answer, however late. The same answer again changes nothing; another is a revision."""
    project, task = leased_task(db, task_id, by)
    answers = answers_by_key(project, given.findings)
    mine = select(Read).where(Read.task_id == task.id, Read.user_id == by.id)
    read = db.scalar(mine.order_by(Read.revision.desc()).limit(1))
    if read is None or read.answers != answers:
        read = Read(
            project_id=project.id,
            image_id=task.image_id,
            task_id=task.id,
            user_id=by.id,
            source=Source.READER,
            revision=read.revision + 1 if read else 1,
            answers=answers,
        )
        db.add(read)
        close_task(task, TaskState.DONE)
        project.note_read()
        record(db, by, "read", project_id=project.id, subject=task.image_id, revision=read.revision)
        refresh_labels(db, project, [task.image_id])
    return ReadOut(task_id=task.id, revision=read.revision, findings=answers_by_name(project, read.answers))
