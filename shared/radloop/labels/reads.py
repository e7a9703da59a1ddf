"""A reader's answer to a task."""

from typing import Any
from uuid import UUID

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from radloop.audit.log import record
from radloop.boxes.geometry import fit_inside
from radloop.database.base import utcnow
from radloop.errors import Invalid
from radloop.images.orm import Image
from radloop.labels.answers import answers_by_key, answers_by_name, find_finding
from radloop.labels.derive import latest_by_reader, reads_of, store_labels
from radloop.labels.orm import Read
from radloop.labels.schemas import Answer, FindingBox, ReadIn, ReadOut, Source
from radloop.projects.lock import lock_project
from radloop.projects.orm import Project
from radloop.queue.leases import close_task, given_task
from radloop.queue.orm import Lease, Task
from radloop.queue.schemas import TaskState
from radloop.queue.second_reads import balance_tasks
from radloop.users.orm import User

_TASKS = (
    select(Task, Image.reads_wanted)
    .join(Image)
    .where(Task.image_id == bindparam("image"))
    .execution_options(populate_existing=True)
)
_LAST_READ_AT = (
    select(Read.created_at)
    .where(Read.project_id == bindparam("project"), Read.user_id == bindparam("reader"))
    .order_by(Read.id.desc())
    .limit(1)
)


def save_read(db: Session, task_id: UUID, given: ReadIn, *, by: User) -> ReadOut:
    """Keep the answer, however late. The same answer again changes nothing; another is a revision."""
    task, lease = given_task(db, task_id, by)
    project = lock_project(db, task.project_id)
    tasks = dict(db.execute(_TASKS, {"image": task.image_id}).all())  # as they stand under the lock
    content, earlier = (
        read_content(db, project, task.image_id, given),
        reads_of(db, [task.image_id])[task.image_id],
    )
    # By image, not by task: one who came by a second task for it is still one reader.
    read = latest_by_reader(earlier).get(by.id)
    if read is None or not says(read, content):
        seconds = given.seconds if read or given.seconds is not None else _seconds_taken(db, project, lease)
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
        for other in tasks:
            if other.holder_id == by.id:  # after an expired lease, they may hold its second task too
                close_task(other, TaskState.OPEN)
        add_read(db, project, read, earlier, by)
        if len(tasks) > 1 or max(project.settings.most_reads, tasks[task]) > 1:
            balance_tasks(db, project, [task.image_id])
    return describe_read(project, read)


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


def add_read(db: Session, project: Project, read: Read, earlier: list[Read], by: User) -> None:
    db.add(read)
    project.note_read()
    action = "read" if read.source is Source.READER else "adjudicate"
    record(db, by, action, project_id=project.id, subject=read.image_id, revision=read.revision)
    store_labels(db, project, {read.image_id: [*earlier, read]})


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


def _seconds_taken(db: Session, project: Project, lease: Lease) -> float:
    """For a client that does not say. A prefetched task's time starts at the read before it."""
    previous = db.scalar(_LAST_READ_AT, {"project": project.id, "reader": lease.user_id})
    return (utcnow() - max(lease.leased_at, previous or lease.leased_at)).total_seconds()
