from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from radloop.errors import Conflict, Invalid, NotFound
from radloop.platform.broker import Broker
from radloop.rules.audit import record
from radloop.rules.instance.presence import can_train_on_gpu
from radloop.rules.jobs import lifecycle
from radloop.rules.projects.members import require_member
from radloop.schemas.cycles import CycleOut, NewCycle, SizePreset, Trigger
from radloop.schemas.jobs import ACTIVE, JobKind, JobQueue, JobState
from radloop.schemas.recipes import GENERATORS, Recipe
from radloop.tables.jobs import Job
from radloop.tables.projects import Project
from radloop.tables.users import User

# None is the default: `gpu` where there is one.
_GPU_SIZES = (None, SizePreset.GPU, SizePreset.PAPER)


def cycles_of(project_id: int, recipes: list[Recipe] | None = None) -> Select[Job]:
    """Newest first."""
    cycles = (
        select(Job).where(Job.project_id == project_id, Job.kind == JobKind.CYCLE).order_by(Job.id.desc())
    )
    return cycles.where(Job.params["recipe"].as_string().in_(recipes)) if recipes else cycles


def start_cycle(
    db: Session, broker: Broker, project: Project, new: NewCycle, trigger: Trigger, *, by: User | None
) -> Job:
    """`project` is locked. Asking again gives the same cycle: a training until it ends, `rank` until it begins."""
    lacks_recipe = new.recipe in GENERATORS and not project.traits.has_generators
    if lacks_recipe or (project.traits.volumetric and new.network != "default"):
        raise Invalid(
            "A CT project has the recipes `rank`, and `finetune` for its 3D ensemble, with no `network`."
        )
    params = new.model_dump(mode="json") | {"trigger": trigger.value}
    states = [JobState.QUEUED] if new.recipe is Recipe.RANK else ACTIVE
    for earlier in db.scalars(cycles_of(project.id).where(Job.state.in_(states))):
        if earlier.params | {"trigger": trigger.value} == params:
            return earlier
    queue = JobQueue.FAST if new.recipe is Recipe.RANK else JobQueue.TRAIN
    needs_gpu = queue is JobQueue.TRAIN and new.preset in _GPU_SIZES and can_train_on_gpu(db)
    job = lifecycle.submit(db, broker, project.id, JobKind.CYCLE, queue, params, needs_gpu=needs_gpu)
    if new.recipe in GENERATORS:
        project.learning.generated_at_labels = project.learning.training_labels
    if by:
        record(db, by, "cycle.start", project_id=project.id, subject=job.id, recipe=new.recipe)
    return job


def get_cycle(db: Session, cycle_id: int, user: User) -> Job:
    job = db.get(Job, cycle_id)
    if job is None or job.kind is not JobKind.CYCLE:
        raise NotFound(f"There is no cycle {cycle_id}.")
    require_member(db, job.project_id, user)
    return job


def cancel_cycle(db: Session, job: Job, *, by: User) -> None:
    if lifecycle.cancel(db, job.id):
        record(db, by, "cycle.cancel", project_id=job.project_id, subject=job.id)
    elif job.state is not JobState.CANCELLED:
        raise Conflict("The cycle has already ended.")


def resume_cycles(db: Session, project: Project, *, by: User) -> None:
    """After a plateau. The next one is judged only on labels that come from now on."""
    if project.learning.paused_because:
        project.learning.paused_because = None
        project.learning.resumed_at_labels = project.learning.training_labels
        record(db, by, "cycles.resume", project_id=project.id)


def describe(job: Job) -> CycleOut:
    columns = {name: getattr(job, name) for name in CycleOut.model_fields if name not in job.params}
    if job.state is not JobState.RUNNING:
        columns["seconds_left"] = None
    if job.state is JobState.QUEUED and job.needs_gpu:
        columns["stage"] = job.stage or "Waiting for a worker with a free GPU"
    return CycleOut.model_validate(job.params | columns)
