"""A reader's answer to a task."""

from typing import Any
from uuid import UUID

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from radloop.errors import Conflict, Invalid
from radloop.rules.audit import record
from radloop.rules.boxes.geometry import fit_inside
from radloop.rules.labels.answers import answers_by_key, answers_by_name, find_finding
from radloop.rules.labels.derive import reads_of, store_labels
from radloop.rules.projects.lock import lock_project
from radloop.rules.queue.leases import close_task, given_task, return_tasks
from radloop.rules.queue.second_reads import balance_tasks
from radloop.schemas.images import ImageStatus
from radloop.schemas.labels import Answer, FindingBox, ReadIn, ReadOut, Source
from radloop.schemas.queue import TaskState
from radloop.tables.base import utcnow
from radloop.tables.images import Image
from radloop.tables.labels import Read
from radloop.tables.projects import Project
from radloop.tables.queue import Lease, Task
from radloop.tables.users import User

_TASKS = (
    select(Task, Image.reads_wanted, Image.status)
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
    tasks = db.execute(_TASKS, {"image": task.image_id}).all()  # as they stand under the lock
    _, reads_wanted, status = tasks[0]
    earlier = reads_of(db, [task.image_id])[task.image_id]
    # By image, not by task: one who came by a second task for it is still one reader.
    mine = [read for read in earlier if read.source is Source.READER and read.user_id == by.id]
    read = mine[-1] if mine else None
    content = read_content(db, project, task.image_id, given, read)
    if not _is_known(mine, content, given.based_on):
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
        # After an expired lease, they may hold its second task too.
        return_tasks((other for other, *_ in tasks), held_by=by)
        add_read(db, project, read, by)
        if status is not ImageStatus.ERASED:
            store_labels(db, project, {task.image_id: [*earlier, read]})
        if len(tasks) > 1 or max(project.settings.most_reads, reads_wanted) > 1:
            balance_tasks(db, project, [task.image_id])
    assert read
    return describe_read(project, read)


def _is_known(mine: list[Read], content: dict[str, Any], based_on: int | None) -> bool:
    """Whether this is the reader's answer already, or a retry of an earlier one. Raises if it is stale."""
    if mine and says(mine[-1], content):
        return True
    if based_on is None or based_on == len(mine):
        return False
    if based_on < len(mine) and says(mine[based_on], content):
        return True
    raise Conflict(
        "You have given this case another answer meanwhile, in another tab or on another computer."
    )


def read_content(
    db: Session, project: Project, image_id: UUID, given: ReadIn, revises: Read | None
) -> dict[str, Any]:
    """The request, checked, as the columns of a `Read`."""
    answers = answers_by_key(project, given.findings, revises.answers if revises else {})
    boxes = []
    if given.boxes and not project.traits.has_boxes:
        raise Invalid("A read of a volume takes no boxes.")
    for box in given.boxes:
        finding = find_finding(project, box.finding, or_retired=True)
        image = db.get_one(Image, image_id)
        if answers.get(finding.key) not in (Answer.PRESENT, Answer.UNCERTAIN):
            raise Invalid(f"There is a box for {finding.name}, which is not marked present or uncertain.")
        boxes.append([finding.key, *fit_inside(box, image.width, image.height)])
    if revises and revises.boxes:
        answered = {find_finding(project, name, or_retired=True).key for name in given.findings}
        kept = {
            each.key for each in project.retired_findings if answers.get(each.key) != Answer.ABSENT
        } - answered
        boxes += [box for box in revises.boxes if box[0] in kept and box not in boxes]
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
    action = (
        "read" if read.source is Source.READER else "adjudicate" if read.answers else "adjudication.reopen"
    )
    record(db, by, action, project_id=project.id, subject=read.image_id, revision=read.revision)


def describe_read(project: Project, read: Read) -> ReadOut:
    names = project.names_by_key
    return ReadOut(
        task_id=read.task_id,
        revision=read.revision,
        findings=answers_by_name(project.all_findings, read.answers),
        boxes=[
            FindingBox(finding=names[key], x=x, y=y, width=width, height=height)
            for key, x, y, width, height in read.boxes
        ],
        comment=read.comment or "",
    )


def _seconds_taken(db: Session, project: Project, lease: Lease) -> float:
    """For a client that does not say. A prefetched task's time starts at the read before it."""
    previous = db.scalar(_LAST_READ_AT, {"project": project.id, "reader": lease.user_id})
    return (utcnow() - max(lease.leased_at, previous or lease.leased_at)).total_seconds()
