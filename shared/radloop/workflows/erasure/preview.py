"""Saying whom an erasure is of, and exactly what would go."""

from collections import defaultdict
from functools import cache
from uuid import UUID

from safetensors.numpy import load
from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Damaged
from radloop.rules.images.sources import open_sources
from radloop.rules.models.registry import list_versions, load_file
from radloop.rules.patients.ownership import Ownership, PatientId
from radloop.rules.synthetic.lineage import made_from
from radloop.schemas.concurrency import confirmation
from radloop.schemas.images import DELETED, SourceOut
from radloop.schemas.patients import ErasedInProject, Erasure, ErasureRequest, IdConflict
from radloop.tables.flags import Flag
from radloop.tables.images import Image
from radloop.tables.labels import Read
from radloop.tables.projects import Project
from radloop.tables.synthetic import TrainedOn
from radloop.tables.users import User


def preview_erasure(
    db: Session, backend: Backend, request: ErasureRequest, found: Ownership, doomed: set[UUID], by: User
) -> Erasure:
    """It names no id that the asker did not give, unless they may re-identify."""
    unsettled = sorted(found.in_conflict - {*request.theirs, *request.not_theirs})
    sources = open_sources(db, backend.keys, [*doomed, *unsettled])
    own = [
        source for image_id in doomed for source in sources[image_id] if PatientId.of(source) == found.patient
    ]
    named = own[0] if own and by.can_reidentify else request

    by_project = defaultdict(list)
    for image_id, project_id in db.execute(select(Image.id, Image.project_id).where(Image.id.in_(doomed))):
        by_project[project_id].append(image_id)
    return Erasure(
        patient_id=named.patient_id,
        issuer=named.issuer or None,
        conflicts=[
            IdConflict(
                image_id=image_id,
                project=db.get_one(Project, db.get_one(Image, image_id).project_id).name,
                arrivals=[
                    _arrival(each) for each in sources[image_id] if each.patient_id and by.can_reidentify
                ],
            )
            for image_id in unsettled
        ],
        confirm=confirmation(doomed, request.confirm),
        projects=[
            _in_project(db, backend, project_id, sorted(ids))
            for project_id, ids in sorted(by_project.items())
        ],
        erased=False,
        files_deleted=False,
    )


def _arrival(source: SourceOut) -> str:
    issuer = f" of {source.issuer}" if source.issuer else ""
    return f"{source.patient_id}{issuer}, from {source.file or 'a table or a list of patients'}"


def _in_project(db: Session, backend: Backend, project_id: int, real: list[UUID]) -> ErasedInProject:
    generated = made_from(db, real)
    ids = real + generated
    wanted = {image_id.bytes for image_id in ids}
    versions = list_versions(db, project_id)

    @cache
    def saw_them(sha256: str) -> bool:
        try:
            arrays = load(load_file(backend.objects, sha256))
        except Damaged:  # a backup or a download may still have it
            return True
        lists = (arrays.get(name, ()) for name in ("training.image_ids", "synthetic.image_ids", "tuned_on"))
        return any(row.tobytes() in wanted for rows in lists for row in rows)

    may_have_trained = generated or db.scalar(select(exists().where(Read.image_id.in_(ids))))
    groups = db.scalars(select(Image.patient_id).where(Image.id.in_(real)).distinct()).all()
    grouped = select(func.count()).where(
        Image.patient_id.in_(groups), Image.id.not_in(ids), ~Image.synthetic, Image.status.not_in(DELETED)
    )
    return ErasedInProject(
        project_id=project_id,
        project=db.get_one(Project, project_id).name,
        images=len(real),
        synthetic_images=len(generated),
        image_ids=real,
        open_flags=db.scalar(select(func.count()).where(Flag.image_id.in_(ids), Flag.resolved_at.is_(None)))
        or 0,
        grouped_images=db.scalar(grouped) or 0,
        models=[
            model.version
            for model in versions
            if may_have_trained and (saw_them(model.sha256) or saw_them(model.encoder["sha256"]))
        ],
        of_models=len(versions),
        generators=sorted(
            db.scalars(select(TrainedOn.generator_id).where(TrainedOn.image_id.in_(ids)).distinct())
        ),
    )
