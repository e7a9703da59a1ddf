"""A reader's answer to a task."""

from collections.abc import Mapping
from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.audit.log import record
from radloop.errors import Invalid
from radloop.labels.answers import complete
from radloop.labels.derive import refresh_labels
from radloop.labels.orm import Read
from radloop.labels.schemas import Answer, ReadIn, ReadOut, Source
from radloop.projects.orm import Project
from radloop.projects.schemas import fold_finding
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


def answers_by_key(project: Project, given: Mapping[str, Answer]) -> dict[str, Answer]:
    """Check a request's answers, and key them as they are stored."""
    known = {fold_finding(name): name for name in project.finding_names}
    if unknown := [name for name in given if fold_finding(name) not in known]:
        raise Invalid(
            f"Unknown finding {unknown[0]!r}. This project has: {', '.join(project.finding_names)}."
        )
    named = {known[fold_finding(name)]: answer for name, answer in given.items()}
    if len(named) < len(given):
        raise Invalid("A finding is answered twice, under different spellings.")
    named = complete(named, project.finding_names, multiclass=project.multiclass)
    return {finding.key: named[finding.name] for finding in project.findings if finding.name in named}


def answers_by_name(project: Project, answers: Mapping[str, str]) -> dict[str, Answer]:
    return {
        finding.name: Answer(answers[finding.key]) for finding in project.findings if finding.key in answers
    }
