from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from radloop.errors import Conflict
from radloop.rules.audit import record
from radloop.rules.queue.batches import drop_unservable_tasks, requeue
from radloop.rules.queue.second_reads import balance_project
from radloop.schemas.base import fold
from radloop.schemas.concurrency import Change
from radloop.schemas.projects import NewProject, ReadingRules
from radloop.schemas.users import Role
from radloop.tables.embeddings import Embedding
from radloop.tables.images import Image
from radloop.tables.learning import LearningState
from radloop.tables.projects import Finding, Member, Project
from radloop.tables.users import User
from radloop.workflows.projects.setting_checks import check_codes


def create_project(db: Session, new: NewProject, *, by: User) -> Project:
    if db.scalar(select(Project.id).where(Project.folded_name == fold(new.name))):
        raise Conflict(f"There is already a project named {new.name!r}.")
    project = Project(
        name=new.name,
        folded_name=fold(new.name),
        modality=new.modality,
        task=new.task,
        stored_settings=new.settings.model_dump(),
        all_findings=[Finding(name=name, retired=False) for name in new.findings],
        learning=LearningState(),
    )
    db.add(project)
    db.flush()
    check_codes(db, project.id, project.stored_settings)
    db.add(Member(project_id=project.id, user_id=by.id))
    record(db, by, "project.create", project_id=project.id)
    return project


def list_projects(db: Session, user: User) -> list[Project]:
    """Admins see that every project exists, so that they can manage its members."""
    query = select(Project).order_by(Project.id)
    if user.role is not Role.ADMIN:
        query = query.join(Member).where(Member.user_id == user.id)
    return list(db.scalars(query))


def change_settings(db: Session, project: Project, change: Change, *, by: User) -> None:
    if not (given := change.changes_to(project.settings)):
        return
    check_codes(db, project.id, given)
    project.stored_settings = project.stored_settings | given
    if given.keys() - ReadingRules.model_fields.keys():
        project.note_change()
    if given.keys() & {"encoder", "encoder_pixels"}:
        project.learning.encoder = None
    if given.keys() & {"encoder", "encoder_pixels", "stop_on_plateau", "remove_drawings"}:
        project.learning.paused_because = None
    if "remove_drawings" in given:
        drawn_on = select(Image.id).where(Image.project_id == project.id, Image.drawn_on)
        db.execute(delete(Embedding).where(Embedding.image_id.in_(drawn_on)))
    if given.keys() & {"synthetic_share", "stop_unhelpful_synthetic"}:
        requeue(db, project)
    if given.keys() & {"views", "body_parts", "reads_per_image", "evaluation_reads_per_image"}:
        drop_unservable_tasks(db, project)
        balance_project(db, project)
    record(db, by, "project.change", project_id=project.id, settings=given)
