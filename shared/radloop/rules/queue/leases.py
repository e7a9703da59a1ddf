"""Giving tasks to readers, and taking them back."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from uuid import UUID

from sqlalchemy import BigInteger, bindparam, exists, select, update
from sqlalchemy.orm import Session, aliased

from radloop.errors import Forbidden, NotFound
from radloop.platform.database.engine import Database, insert_new
from radloop.rules.projects.lock import lock_project
from radloop.rules.projects.lookup import get_project
from radloop.rules.projects.members import is_member, require_member
from radloop.rules.queue.batches import add_batch, answered_by_tables
from radloop.rules.queue.second_reads import balance_tasks
from radloop.schemas.queue import TaskOut, TaskState
from radloop.tables.base import utcnow
from radloop.tables.images import Image
from radloop.tables.labels import Read
from radloop.tables.patients import Patient
from radloop.tables.projects import Member, Project
from radloop.tables.queue import Lease, Task, Unblinded
from radloop.tables.users import User

# Every case runs these, and building a statement takes as long as running it.
_PROJECT = bindparam("project", type_=BigInteger)
_READER = bindparam("reader", type_=BigInteger)
_sibling = aliased(Task)
_WITH_IMAGE = (
    select(Task, Image.synthetic, Patient.id, Patient.split_fixed).select_from(Task).join(Image).join(Patient)
)
_HELD = (
    _WITH_IMAGE.join(Lease, (Lease.task_id == Task.id) & (Lease.user_id == _READER))
    .where(Task.project_id == _PROJECT, Task.state == TaskState.HELD, Task.holder_id == _READER)
    .order_by(Lease.leased_at)
)
_FIRST_OPEN = (
    _WITH_IMAGE.where(Task.project_id == _PROJECT, Task.state == TaskState.OPEN)
    .where(
        ~exists().where(Read.image_id == Task.image_id, Read.user_id == _READER, Read.task_id.is_not(None))
    )
    .where(~exists().where(Unblinded.image_id == Task.image_id, Unblinded.user_id == _READER))
    .where(~exists().where(_sibling.image_id == Task.image_id, _sibling.holder_id == _READER))
    .order_by(Task.position)
    .limit(1)
)
_FIX_SPLIT = update(Patient).where(Patient.id == bindparam("patient")).values(split_fixed=True)
_GIVEN = (
    select(Task, Lease, Member.user_id)
    .outerjoin(Lease, (Lease.task_id == Task.id) & (Lease.user_id == _READER))
    .outerjoin(Member, (Member.project_id == Task.project_id) & (Member.user_id == _READER))
    .where(Task.id == bindparam("task"))
)


def next_task(
    db: Session, project_id: int, reader: User, *, seconds: float, prefetch: bool = False
) -> TaskOut | None:
    """The task that the reader holds, else a new one. With `prefetch`, the one after that."""
    if not is_member(db, project_id, reader):
        require_member(db, get_project(db, project_id).id, reader)
    project = lock_project(db, project_id, with_findings=False)
    expires_at = utcnow() + timedelta(seconds=seconds)
    held = [
        (task, synthetic)
        for task, synthetic, *_ in db.execute(_HELD, {"project": project_id, "reader": reader.id})
    ]
    for task, _ in held:
        task.lease_expires_at = expires_at
    place = 1 if prefetch and held else 0
    if not (found := held[place] if place < len(held) else _claim(db, project, reader, expires_at)):
        return None
    task, synthetic = found
    return TaskOut(task_id=task.id, image_id=task.image_id, synthetic=synthetic, lease_expires_at=expires_at)


def leased_task(db: Session, task_id: UUID, reader: User) -> tuple[Project, Task]:
    """The task of `given_task`, with its project locked."""
    project = lock_project(db, given_task(db, task_id, reader)[0].project_id)
    return project, db.get_one(Task, task_id, populate_existing=True)


def given_task(db: Session, task_id: UUID, reader: User) -> tuple[Task, Lease]:
    """A task that was at some time given to `reader`."""
    if not (found := db.execute(_GIVEN, {"task": task_id, "reader": reader.id}).first()):
        raise NotFound(f"There is no task {task_id}.")
    task, lease, member = found
    if member is None:
        require_member(db, task.project_id, reader)
    if lease is None:
        raise Forbidden("This task was not given to you.")
    return task, lease


def give_back(db: Session, task_id: UUID, *, by: User) -> None:
    _, task = leased_task(db, task_id, by)
    return_tasks([task], held_by=by)


def return_tasks(tasks: Iterable[Task], *, held_by: User) -> None:
    """Put back in the queue those of them that this reader holds."""
    for task in tasks:
        if task.holder_id == held_by.id:
            close_task(task, TaskState.OPEN)


def close_task(task: Task, state: TaskState) -> None:
    task.state = state
    task.holder_id = None
    task.lease_expires_at = None


def return_expired(database: Database) -> int:
    """Put tasks whose lease ran out back in the queue, at the place they had."""
    expired = (Task.state == TaskState.HELD) & (Task.lease_expires_at < utcnow())
    with database.read() as db:
        project_ids = set(db.scalars(select(Task.project_id).where(expired)))
    returned = 0
    for project_id in project_ids:
        with database.write() as db:
            lock_project(db, project_id)
            release = update(Task).where(expired, Task.project_id == project_id)
            release = release.values(holder_id=None, lease_expires_at=None)
            db.execute(release.where(answered_by_tables(), Task.slot == 1).values(state=TaskState.WITHDRAWN))
            returned += len(db.scalars(release.values(state=TaskState.OPEN).returning(Task.id)).all())
    return returned


def _claim(db: Session, project: Project, reader: User, expires_at: datetime) -> tuple[Task, bool] | None:
    """And whether its image is synthetic."""
    who = {"project": project.id, "reader": reader.id}
    found = db.execute(_FIRST_OPEN, who).first()
    # Readers never wait for a cycle: with nothing ranked, they get a random batch.
    if found is None and add_batch(db, project, project.settings.batch_size):
        found = db.execute(_FIRST_OPEN, who).first()
    if found is None:
        return None
    task, synthetic, patient_id, split_fixed = found
    task.hold(reader.id, until=expires_at)
    lease = {"task_id": task.id, "user_id": reader.id, "image_id": task.image_id, "leased_at": utcnow()}
    insert_new(db, Lease, [lease], else_set=("leased_at",))
    if not split_fixed:  # this is its first use
        db.connection().execute(_FIX_SPLIT, {"patient": patient_id})
    if project.settings.most_reads > 1:
        balance_tasks(db, project, [task.image_id])
    return task, synthetic
