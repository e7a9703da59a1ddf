"""Keeping as many tasks alive for an image as it still needs readers."""

from collections import defaultdict
from collections.abc import Iterable
from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.platform.database.engine import chunks
from radloop.rules.queue.batches import drop_tasks
from radloop.schemas.labels import Source
from radloop.schemas.patients import Split
from radloop.schemas.queue import LIVE, TaskState
from radloop.tables.images import Image, is_usable
from radloop.tables.labels import Label, Read
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.tables.queue import Task


def balance_tasks(db: Session, project: Project, image_ids: Iterable[UUID]) -> None:
    """Add or drop waiting tasks. An added one takes the first one's place in the queue, and so its rank."""
    settings = project.settings
    for chunk in chunks(image_ids):
        tasks: dict[UUID, list[Task]] = defaultdict(list)
        readers: dict[UUID, set[int]] = defaultdict(set)
        for task in db.scalars(select(Task).where(Task.image_id.in_(chunk)).order_by(Task.slot)):
            tasks[task.image_id].append(task)
        by_readers = select(Read.image_id, Read.user_id).where(Read.source == Source.READER)
        for image_id, user_id in db.execute(by_readers.where(Read.image_id.in_(chunk))):
            readers[image_id].add(user_id)
        adjudicated = select(Label.image_id).where(Label.source == Source.ADJUDICATION)
        settled = set(db.scalars(adjudicated.where(Label.image_id.in_(chunk))))
        surplus: list[UUID] = []
        playing = (
            select(Image.id, Patient.split, Image.reads_wanted)
            .join(Patient)
            .where(Image.id.in_(chunk), is_usable(project))
        )
        for image_id, split, at_least in db.execute(playing).all():
            live = [task for task in tasks[image_id] if task.state in LIVE]
            if not readers[image_id] and not live:
                continue  # it is in the pool
            wanted = settings.reads_per_image if split is Split.TRAIN else settings.evaluation_reads_per_image
            lacking = (0 if image_id in settled else max(wanted, at_least) - len(readers[image_id])) - len(
                live
            )
            first = tasks[image_id][0]
            last = tasks[image_id][-1]
            db.add_all(first.further(last.slot + number) for number in range(1, lacking + 1))
            if lacking < 0:
                surplus += [task.id for task in live if task.state is TaskState.OPEN][lacking:]
        if surplus:
            drop_tasks(db, Task.id.in_(surplus))


def balance_project(db: Session, project: Project) -> None:
    """After a change of settings, which applies to images that are already read too."""
    begun = select(Task.image_id).where(Task.project_id == project.id, Task.state != TaskState.OPEN)
    balance_tasks(db, project, db.scalars(begun.distinct()).all())
