"""Erasing a patient from every project. What stays is answers on rows that lead to nobody, and the models' files."""

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from uuid import UUID, uuid4

from safetensors.numpy import load
from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from radloop.audit.log import record
from radloop.backend import Backend
from radloop.boxes.orm import ImportedBoxes
from radloop.database.engine import chunks
from radloop.errors import Conflict, NotFound
from radloop.flags.orm import Flag
from radloop.images.moves import move_images
from radloop.images.orm import ERASED, Image, ImageName, SourceLink
from radloop.images.schemas import ReviewAction, SourceOut
from radloop.images.trash import empty_trash
from radloop.jobs import lifecycle
from radloop.jobs.orm import Job
from radloop.jobs.schemas import JobQueue, JobState
from radloop.labels.orm import Label, Read
from radloop.masks.orm import Mask
from radloop.models.registry import list_versions, load_file
from radloop.objects.holds import delete_unused
from radloop.patients.orm import PatientKey
from radloop.patients.schemas import ErasedInProject, Erasure, ErasureRequest
from radloop.projects.lock import lock_project
from radloop.projects.orm import Project
from radloop.schema import fold
from radloop.synthetic.orm import TrainedOn
from radloop.users.orm import User
from radloop.volumes.orm import Series


def erase_patient(backend: Backend, request: ErasureRequest, *, by: User) -> Erasure:
    with backend.database.snapshot() as db:
        patients = _same_person(db, _named_images(db, backend, request))
        erased = [_describe(db, backend, project_id, ids) for project_id, ids in sorted(patients.items())]
        theirs = {
            key: db.scalars(select(Image.id).where(Image.patient_id.in_(ids))).all()
            for key, ids in patients.items()
        }
    if request.dry_run:
        with backend.database.write() as db:
            record(db, by, "patient.look_up", projects=len(erased))
        return Erasure(projects=erased, erased=False, files_deleted=False)
    scores: list[str] = []
    with backend.database.write() as db:  # one transaction: half an erasure could not be found again
        for each in erased:
            project = lock_project(db, each.project_id)
            each.models += [
                model.version for model in list_versions(db, project.id) if model.version > each.of_models
            ]
            scores += [project.scores_key] if project.scores_key else []
            # By their images, since a table may have joined the patient to another meanwhile.
            _erase(
                db, project, set(db.scalars(select(Image.patient_id).where(Image.id.in_(theirs[project.id]))))
            )
            record(
                db,
                by,
                "patient.erase",
                project_id=project.id,
                **each.model_dump(exclude={"project_id", "project"}),
            )
    backend.database.flush_journal()
    return Erasure(
        projects=erased, erased=True, files_deleted=empty_trash(backend) and delete_unused(backend, scores)
    )


def _named_images(db: Session, backend: Backend, request: ErasureRequest) -> list[UUID]:
    """Every link is opened, since the id may have arrived under an issuer that the asker does not know of."""
    if request.image_id:
        if (image := db.get(Image, request.image_id)) is None or image.is_erased:
            raise NotFound(f"There is no image {request.image_id}, or its patient is already erased.")
        return [image.id]
    wanted, by_issuer = fold(request.patient_id or ""), defaultdict(list)
    for image_id, sealed in db.execute(
        select(SourceLink.image_id, SourceLink.sealed).execution_options(yield_per=5000)
    ):
        source = SourceOut.model_validate_json(backend.keys.decrypt(sealed))
        if source.patient_id and fold(source.patient_id) == wanted:
            by_issuer[fold(source.issuer or "")].append(image_id)
    if request.issuer is not None:
        by_issuer = defaultdict(
            list, {key: ids for key, ids in by_issuer.items() if key == fold(request.issuer)}
        )
    if not by_issuer:
        raise NotFound("No image has that patient id. If theirs came without one, name one of the images.")
    if len(by_issuer) > 1:
        issuers = ", ".join(map(repr, sorted(by_issuer)))
        raise Conflict(
            f"That id has come from several issuers, and so may be several people: {issuers}. Name one."
        )
    return next(iter(by_issuer.values()))


def _same_person(db: Session, image_ids: Collection[UUID]) -> dict[int, set[int]]:
    """Their patient rows by project: wherever they go by one of the same keys, or have the same pixels."""
    projects, found = db.scalars(select(Project.id)).all(), defaultdict(set)
    owners = select(Image.project_id, Image.patient_id)
    new = {row for chunk in chunks(image_ids) for row in db.execute(owners.where(Image.id.in_(chunk)))}
    while new:
        for project_id, patient_id in new:
            found[project_id].add(patient_id)
        ids = [patient_id for _, patient_id in new]
        keys = db.scalars(select(PatientKey.digest).where(PatientKey.patient_id.in_(ids))).all()
        pixels = db.scalars(select(Image.pixel_digest).where(Image.patient_id.in_(ids))).all()
        keyed = select(PatientKey.project_id, PatientKey.patient_id).where(
            PatientKey.project_id.in_(projects)
        )
        rows = [*db.execute(keyed.where(PatientKey.digest.in_(keys)))]
        rows += db.execute(owners.where(Image.project_id.in_(projects), Image.pixel_digest.in_(pixels)))
        new = {row for row in rows if row.patient_id not in found.get(row.project_id, ())}
    return found


def _describe(db: Session, backend: Backend, project_id: int, patients: set[int]) -> ErasedInProject:
    """Generated images have their source's patient, so they are among these."""
    theirs = select(Image.id, Image.synthetic).where(Image.patient_id.in_(patients))
    images, ids = dict(db.execute(theirs).all()), theirs.with_only_columns(Image.id)
    wanted, versions = {image_id.bytes for image_id in images}, list_versions(db, project_id)

    @cache
    def saw_them(sha256: str) -> bool:
        arrays = load(load_file(backend.objects, sha256))
        lists = (arrays.get(name, ()) for name in ("training.image_ids", "synthetic.image_ids", "tuned_on"))
        return any(row.tobytes() in wanted for rows in lists for row in rows)

    may_have_trained = any(images.values()) or db.scalar(select(exists().where(Read.image_id.in_(ids))))
    return ErasedInProject(
        project_id=project_id,
        project=db.get_one(Project, project_id).name,
        images=len(images) - sum(images.values()),
        synthetic_images=sum(images.values()),
        models=[
            m.version
            for m in versions
            if may_have_trained and (saw_them(m.sha256) or saw_them(m.encoder["sha256"]))
        ],
        of_models=len(versions),
        generators=sorted(
            db.scalars(select(TrainedOn.generator_id).where(TrainedOn.image_id.in_(ids)).distinct())
        ),
    )


def _erase(db: Session, project: Project, patients: set[int]) -> None:
    ids = select(Image.id).where(Image.patient_id.in_(patients))
    trained_on = db.scalar(
        select(exists().where(Label.image_id.in_(ids)) | exists().where(Mask.image_id.in_(ids)))
    )
    # A job that has already loaded them would publish something made from them.
    for job in db.scalars(
        select(Job).where(Job.project_id == project.id, Job.state == JobState.RUNNING)
    ).all():
        if job.queue is JobQueue.FAST or (trained_on and job.queue is JobQueue.TRAIN):
            lifecycle.cancel(db, job.id)
    move_images(db, project, db.scalars(ids).all(), ReviewAction.DISCARD, ERASED)
    for table in (SourceLink, ImageName, Label, ImportedBoxes, Flag):
        db.execute(delete(table).where(table.image_id.in_(ids)))
    db.execute(delete(PatientKey).where(PatientKey.patient_id.in_(patients)))
    db.execute(update(Read).where(Read.image_id.in_(ids), Read.comment.is_not(None)).values(comment=None))
    db.execute(update(Series).where(Series.image_id.in_(ids)).values(key="", grid=[]))
    for image in db.scalars(select(Image).where(Image.patient_id.in_(patients))).all():
        # With the key, any of these would lead from the original file back to this row.
        image.pixel_digest, image.patient_pseudonym, image.status_reason = uuid4().bytes, uuid4().hex, ERASED
        image.study_uid = image.series_uid = image.sop_uid = f"2.25.{uuid4().int}"
    project.scores_key, project.paused_because = None, None
    project.note_change()
