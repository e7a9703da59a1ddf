"""When the scheduler starts a cycle."""

from datetime import datetime, timedelta
from itertools import takewhile

from cronsim import CronSim
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.rules.cycles.pace import reads_between_cycles
from radloop.rules.cycles.service import cycles_of, start_cycle
from radloop.rules.imports.history import is_importing
from radloop.rules.projects.lock import lock_project
from radloop.rules.queue.batches import awaiting_first_read, waiting_synthetic
from radloop.schemas.cycles import NewCycle, Trigger
from radloop.schemas.jobs import ACTIVE, JobQueue, JobState
from radloop.schemas.recipes import Recipe
from radloop.tables.base import utcnow
from radloop.tables.jobs import Job
from radloop.tables.projects import Project
from radloop.tables.queue import Task

SETTLE = timedelta(seconds=2)  # after an upload, in case more follows
LONGEST_WAIT = timedelta(seconds=60)  # for a stream of uploads that never settles
IDLE = timedelta(minutes=2)  # after the last read, before less than a batch is learnt from
BACK_OFF = timedelta(seconds=15)  # after a cycle that failed; doubles with each further one
# Labels before the first round of generation, and between rounds: the class-aware GAN paper reads 32.
_FIRST_ROUND = 50
_BETWEEN_ROUNDS = 32


def start_due_cycles(backend: Backend) -> list[Job]:
    with backend.database.read() as db:
        candidates = [project.id for project in db.scalars(select(Project)).all() if _due_cycles(db, project)]
    started = []
    for project_id in candidates:
        with backend.database.write() as db:
            # Asked again under the lock, so that two schedulers never start the same cycle.
            project = lock_project(db, project_id)
            for cycle, trigger in _due_cycles(db, project):
                started.append(start_cycle(db, backend.broker, project, cycle, trigger, by=None))
    return started


def _due_cycles(db: Session, project: Project) -> list[tuple[NewCycle, Trigger]]:
    cycles = [(NewCycle(), trigger)] if (trigger := due(db, project, utcnow())) else []
    if (recipe := project.settings.generator_recipe) and _generation_is_due(db, project):
        cycles.append((NewCycle(recipe=Recipe(recipe)), Trigger.READS))
    # A cycle fixes the splits of what is labelled, and an import under way may not have given them yet.
    return [] if cycles and is_importing(db, project.id) else cycles


def _generation_is_due(db: Session, project: Project) -> bool:
    """Not while the last round's images still wait for readers. A round that failed waits for more labels too."""
    settings = project.settings
    if (
        not settings.automatic_cycles
        or project.learning.paused_because
        or project.synthetic_stopped
        or not project.traits.has_generators
    ):
        return False
    if project.learning.training_labels < max(
        _FIRST_ROUND, project.learning.generated_at_labels + _BETWEEN_ROUNDS
    ):
        return False
    if db.scalar(cycles_of(project.id).where(Job.queue == JobQueue.TRAIN, Job.state.in_(ACTIVE)).limit(1)):
        return False
    return settings.train_on_unread_synthetic or not db.scalar(waiting_synthetic(project).limit(1))


def due(db: Session, project: Project, now: datetime) -> Trigger | None:
    settings = project.settings
    if not settings.automatic_cycles or project.learning.paused_because:
        return None
    recent = db.scalars(cycles_of(project.id).where(Job.queue == JobQueue.FAST).limit(6)).all()
    if any(cycle.state in ACTIVE for cycle in recent):
        return None
    last_ended = (recent[0].finished_at if recent else None) or project.created_at
    setbacks = len(list(takewhile(lambda cycle: cycle.state is not JobState.SUCCEEDED, recent)))
    if setbacks and now - last_ended < BACK_OFF * 2 ** (setbacks - 1):
        return None

    if project.unseen_reads >= reads_between_cycles(project.learning.training_labels, settings.batch_size):
        return Trigger.READS
    if project.unseen_changes and (now - project.changed_at >= SETTLE or now - last_ended >= LONGEST_WAIT):
        return Trigger.NEW_DATA
    if project.unseen_reads:
        # Without new reads a cycle would only queue what a random batch gives anyway.
        low = settings.batch_size // 4
        quiet = now - project.read_at
        if (project.unseen_reads >= low or quiet >= SETTLE) and _open_tasks(db, project) <= low:
            return Trigger.LOW_QUEUE
        if quiet >= IDLE:
            return Trigger.READS
    if recent and settings.timetable:
        fires_at = next(CronSim(settings.timetable, recent[0].created_at), None)
        if fires_at and fires_at <= now:
            return Trigger.TIMETABLE
    return None


def _open_tasks(db: Session, project: Project) -> int:
    return db.scalar(select(func.count()).where(Task.project_id == project.id, awaiting_first_read())) or 0
