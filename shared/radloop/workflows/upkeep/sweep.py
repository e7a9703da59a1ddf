"""Clearing away what nothing needs any more. Reads, real images and model versions are never touched."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.platform.database.engine import chunks
from radloop.rules.backup_holds import delete_unused
from radloop.rules.embeddings.shards import space_of
from radloop.rules.images.trash import empty_trash
from radloop.rules.models.registry import list_versions
from radloop.rules.projects.lock import lock_project
from radloop.rules.synthetic.lineage import CLEARED, FOLLOWED
from radloop.schemas.images import ImageStatus, ReviewAction
from radloop.schemas.jobs import ACTIVE, JobState
from radloop.tables.base import utcnow
from radloop.tables.embeddings import Embedding
from radloop.tables.images import Image
from radloop.tables.jobs import Job, checkpoint_prefix
from radloop.tables.projects import Project
from radloop.tables.synthetic import Provenance
from radloop.workflows.curation.status import move_images
from radloop.workflows.upkeep.embedding_checks import add_missing_checksums
from radloop.workflows.upkeep.inventory import Item, derived_objects, every_object

# An object is written before its row, so a young one may only be waiting for it.
_GRACE = timedelta(days=1)


def sweep(backend: Backend) -> dict[str, int]:
    """How many of each kind went."""
    before = utcnow() - timedelta(days=backend.settings.keep_days)
    with backend.database.read() as db:
        project_ids = db.scalars(select(Project.id)).all()
    counts = {
        "rejected synthetic images": sum(_clear_rejected(backend, each, before) for each in project_ids),
        "old embeddings": sum(_clear_embeddings(backend, each, before) for each in project_ids),
    }
    empty_trash(backend)
    add_missing_checksums(backend)
    listed = _older_than(backend, ("embeddings", "scores"), utcnow() - _GRACE)
    with backend.database.snapshot() as db:
        unused = _unused(listed, derived_objects(db))
    return counts | {"checkpoints": _clear_checkpoints(backend), "unused files": _delete(backend, unused)}


def orphaned_objects(backend: Backend) -> list[str]:
    """Images and models that no row refers to, as a crash leaves them.

    Only a person has these deleted: with the wrong database, or an older one, they would be real data.
    """
    listed = _older_than(backend, ("images", "previews", "models"), utcnow() - _GRACE)
    with backend.database.snapshot() as db:
        return _unused(listed, every_object(db))


def _clear_rejected(backend: Backend, project_id: int, before: datetime) -> int:
    rejected = select(Image.id).join(Provenance, Provenance.image_id == Image.id)
    rejected = rejected.where(Image.project_id == project_id, Image.status == ImageStatus.EXCLUDED)
    rejected = rejected.where(
        Image.status_reason != FOLLOWED, func.coalesce(Image.moved_at, Image.created_at) <= before
    )
    with backend.database.read() as db:
        due = db.scalars(rejected.where(Image.synthetic)).all()
    for some in chunks(due):
        with backend.database.write() as db:
            project = lock_project(db, project_id)
            move_images(
                db,
                project,
                db.scalars(rejected.where(Image.id.in_(some))).all(),
                ReviewAction.DISCARD,
                CLEARED,
            )
    return len(due)


def _clear_embeddings(backend: Backend, project_id: int, before: datetime) -> int:
    """Of encoders that have gone out of use. Going back to one embeds the images again."""
    running = select(Job.id).where(Job.project_id == project_id, Job.state == JobState.RUNNING).limit(1)
    theirs = select(Embedding.space, Embedding.shard).join(Image).where(Image.project_id == project_id)
    with backend.database.read() as db:
        shards = db.execute(
            theirs.where(Embedding.space.not_in(_spaces_in_use(db, project_id, before))).distinct()
        ).all()
    cleared = 0
    for some in chunks(shards, 8):
        with backend.database.write() as db:
            lock_project(db, project_id)
            if db.scalar(running):
                break
            keep = _spaces_in_use(db, project_id, before)
            gone = delete(Embedding).where(
                Embedding.shard.in_([shard for space, shard in some if space not in keep])
            )
            cleared += len(db.scalars(gone.returning(Embedding.row)).all())
    return cleared


def _spaces_in_use(db: Session, project_id: int, before: datetime) -> set[str]:
    project = db.get_one(Project, project_id)
    versions = list_versions(db, project_id)
    heads = [model for model in versions if not model.is_ensemble and not model.lost]
    models = [
        model
        for model in versions
        if model.version in (project.learning.serving_version, *project.learning.best_versions)
        or model.created_at > before
    ]
    encoders = (project.learning.encoder, project.learning.ensemble and project.learning.ensemble["encoder"])
    return {model.space for model in models + heads[-1:]} | {space_of(each) for each in encoders if each}


def _clear_checkpoints(backend: Backend) -> int:
    keys = _older_than(backend, ["checkpoints"], utcnow())
    with backend.database.read() as db:
        active = tuple(
            checkpoint_prefix(db.get_one(Project, job.project_id), job)
            for job in db.scalars(select(Job).where(Job.state.in_(ACTIVE)))
        )
    return _delete(backend, [key for key in keys if not key.startswith(active)])


def _older_than(backend: Backend, folders: Iterable[str], moment: datetime) -> set[str]:
    return {key for folder in folders for key, written in backend.objects.list(folder) if written <= moment}


def _unused(keys: set[str], used: Iterator[Item]) -> list[str]:
    for item in used:
        keys.discard(item.key)
    return sorted(keys)


def _delete(backend: Backend, keys: list[str]) -> int:
    return len(keys) if delete_unused(backend, keys) else 0
