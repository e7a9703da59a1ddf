"""A reader's answer to a task."""

from typing import Any
from uuid import UUID

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from radloop.audit.log import record
from radloop.boxes.geometry import fit_inside
from radloop.database.base import utcnow
from radloop.errors import Invalid
from radloop.images.orm import Image
from radloop.labels.answers import answers_by_key, answers_by_name, find_finding
from radloop.labels.derive import refresh_labels
from radloop.labels.orm import Read
from radloop.labels.schemas import Answer, FindingBox, ReadIn, ReadOut, Source
from radloop.projects.orm import Project
from radloop.queue.leases import close_task, give_back_image, leased_task
from radloop.queue.orm import Lease, Task
from radloop.queue.schemas import TaskState
from radloop.queue.second_reads import balance_tasks
from radloop.users.orm import User


def save_read(db: Session, task_id: UUID, given: ReadIn, *, by: User) -> ReadOut:
    """Keep the answer, however late. The same answer again changes nothing; another is a revision."""
    project, task = leased_task(db, task_id, by)
    content, read = read_content(db, project, task.image_id, given), own_read(db, task, by)
    if read is None or not says(read, content):
        seconds = given.seconds if read or given.seconds is not None else _seconds_taken(db, task, by)
        revision = read.revision + 1 if read else 1
        read = Read(
            task_id=task.id,
            user_id=by.id,
            source=Source.READER,
            revision=revision,
            seconds=seconds,
            **content,
        )
        close_task(task, TaskState.DONE)
        give_back_image(db, task.image_id, by)  # after an expired lease, they may hold its second task too
        add_read(db, project, read, by)
    return describe_read(project, read)


def own_read(db: Session, task: Task, reader: User) -> Read | None:
    """By image, not by task: one who came by a second task for it is still one reader."""
    mine = select(Read).where(
        Read.image_id == task.image_id, Read.user_id == reader.id, Read.source == Source.READER
    )
    return db.scalar(mine.order_by(Read.id.desc()).limit(1))


def read_content(db: Session, project: Project, image_id: UUID, given: ReadIn) -> dict[str, Any]:
    """The request, checked, as the columns of a `Read`."""
    answers, boxes = answers_by_key(project, given.findings), []
    if given.boxes and project.is_ct:
        raise Invalid("A read of a volume takes no boxes.")
    for box in given.boxes:
        finding, image = find_finding(project, box.finding), db.get_one(Image, image_id)
        if answers.get(finding.key) not in (Answer.PRESENT, Answer.UNCERTAIN):
            raise Invalid(f"There is a box for {finding.name}, which is not marked present or uncertain.")
        boxes.append([finding.key, *fit_inside(box, image.width, image.height)])
    comment = given.comment.strip() or None
    if comment and db.get_one(Image, image_id).is_erased:  # the answer came late, and the words may name them
        comment = None
    return {
        "project_id": project.id,
        "image_id": image_id,
        "answers": answers,
        "boxes": boxes,
        "comment": comment,
    }


def says(read: Read, content: dict[str, Any]) -> bool:
    return all(getattr(read, column) == value for column, value in content.items())


def add_read(db: Session, project: Project, read: Read, by: User) -> None:
    db.add(read)
    project.note_read()
    action = "read" if read.source is Source.READER else "adjudicate"
    record(db, by, action, project_id=project.id, subject=read.image_id, revision=read.revision)
    refresh_labels(db, project, [read.image_id])
    balance_tasks(db, project, [read.image_id])


def describe_read(project: Project, read: Read) -> ReadOut:
    names = {finding.key: finding.name for finding in project.findings}
    return ReadOut(
        task_id=read.task_id,
        revision=read.revision,
        findings=answers_by_name(project, read.answers),
        boxes=[
            FindingBox(finding=names[key], x=x, y=y, width=width, height=height)
            for key, x, y, width, height in read.boxes
            if key in names
        ],
        comment=read.comment or "",
    )


def _seconds_taken(db: Session, task: Task, reader: User) -> float:
    """For a client that does not say. A prefetched task's time starts at the read before it."""
    last = select(func.max(Read.id)).where(Read.project_id == task.project_id, Read.user_id == reader.id)
    previous = db.scalar(select(Read.created_at).where(Read.id == last.scalar_subquery()))
    leased_at = db.get_one(Lease, (task.id, reader.id)).leased_at
    return (utcnow() - max(leased_at, previous or leased_at)).total_seconds()
