"""Erasing a patient from every project. Reads stay, on rows that can no longer be linked to a patient; so do models."""

from uuid import UUID, uuid4

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Conflict
from radloop.platform.keys import Keys
from radloop.rules.audit import record
from radloop.rules.backup_holds import delete_unused
from radloop.rules.images.sources import unseal
from radloop.rules.images.trash import empty_trash
from radloop.rules.jobs import lifecycle
from radloop.rules.models.registry import list_versions
from radloop.rules.patients.ownership import Ownership, PatientId, images_of_id, images_of_same_person
from radloop.rules.projects.lock import lock_project
from radloop.rules.synthetic.lineage import made_from
from radloop.schemas.images import ImageStatus, ReviewAction
from radloop.schemas.jobs import JobQueue, JobState
from radloop.schemas.patients import Erasure, ErasureRequest
from radloop.tables.boxes import ImportedBoxes
from radloop.tables.fields import ImageField
from radloop.tables.flags import Flag
from radloop.tables.images import Image, ImageName, SourceLink
from radloop.tables.imports import ImportEntry
from radloop.tables.jobs import Job
from radloop.tables.labels import Label, Read
from radloop.tables.masks import Mask
from radloop.tables.patients import Patient, PatientKey
from radloop.tables.projects import Project
from radloop.tables.queue import Skip
from radloop.tables.users import User
from radloop.tables.volumes import Series
from radloop.workflows.curation.status import move_images
from radloop.workflows.erasure.preview import preview_erasure

_REASON = "Its patient was erased."


def erase_patient(backend: Backend, request: ErasureRequest, *, by: User) -> Erasure:
    with backend.database.snapshot() as db:
        found = _ownership(db, backend.keys, request)
        doomed = found.certain | set(request.theirs)
        erasure = preview_erasure(db, backend, request, found, doomed, by)
    if request.dry_run:
        with backend.database.write() as db:
            record(db, by, "patient.look_up", projects=len(erasure.projects), reidentified=by.can_reidentify)
        return erasure
    if erasure.conflicts:
        raise Conflict(
            f"Images that came with this patient's id and with another: {len(erasure.conflicts)}. "
            "Nothing was erased. Look the patient up, and say of each whether it is theirs."
        )

    scores: list[str] = []
    with backend.database.write() as db:  # one transaction: half an erasure could not be found again
        for each in erasure.projects:
            project = lock_project(db, each.project_id)
            each.models += [
                model.version for model in list_versions(db, project.id) if model.version > each.of_models
            ]
            scores += [project.learning.scores_key] if project.learning.scores_key else []
            _erase(db, project, each.image_ids)
            counts = each.model_dump(exclude={"project_id", "project", "image_ids"})
            record(db, by, "patient.erase", project_id=project.id, **counts)
        if found.patient:
            _forget_id(db, backend.keys, found.patient, request.not_theirs, by)
    backend.database.flush_journal()
    erasure.erased = True
    erasure.files_deleted = empty_trash(backend) and delete_unused(backend, scores)
    return erasure


def _ownership(db: Session, keys: Keys, request: ErasureRequest) -> Ownership:
    if request.image_id:
        found = images_of_same_person(db, keys, request.image_id)
    else:
        found = images_of_id(db, keys, request.patient_id or "", request.issuer)
    if stray := {*request.theirs, *request.not_theirs} - found.in_conflict:
        raise Conflict(
            f"The ids of image {stray.pop()} are not in conflict, or no longer. Look the patient up again."
        )
    return found


def _erase(db: Session, project: Project, real: list[UUID]) -> None:
    ids = real + made_from(db, real)
    trained_on = db.scalar(
        select(exists().where(Label.image_id.in_(ids)) | exists().where(Mask.image_id.in_(ids)))
    )
    # A job that has already loaded them would publish something made from them.
    for job in db.scalars(
        select(Job).where(Job.project_id == project.id, Job.state == JobState.RUNNING)
    ).all():
        if job.queue is JobQueue.FAST or (trained_on and job.queue is JobQueue.TRAIN):
            lifecycle.cancel(db, job.id)

    move_images(db, project, ids, ReviewAction.DISCARD, _REASON)
    for table in (SourceLink, ImageName, Label, ImportedBoxes, ImageField, ImportEntry, Flag, Skip):
        db.execute(delete(table).where(table.image_id.in_(ids)))
    # The trigger on reads allows this while their image is discarded, so the status changes after it.
    db.execute(update(Read).where(Read.image_id.in_(ids), Read.comment.is_not(None)).values(comment=None))
    db.execute(update(Series).where(Series.image_id.in_(ids)).values(key="", grid=[]))
    for image in db.scalars(select(Image).where(Image.id.in_(ids))).all():
        image.status = ImageStatus.ERASED
        image.status_reason = _REASON
        image.cohort = None
        # With the key, any of these would lead from the original file back to this row.
        image.pixel_digest = uuid4().bytes
        image.patient_pseudonym = uuid4().hex
        image.study_uid = image.series_uid = image.sop_uid = f"2.25.{uuid4().int}"

    remaining = exists().where(Image.patient_id == Patient.id, Image.status != ImageStatus.ERASED)
    groups = db.scalars(select(Image.patient_id).where(Image.id.in_(ids)).distinct()).all()
    emptied = db.scalars(
        update(Patient).where(Patient.id.in_(groups), ~remaining).values(erased=True).returning(Patient.id)
    ).all()
    db.execute(delete(PatientKey).where(PatientKey.patient_id.in_(emptied)))
    project.learning.scores_key = None
    project.learning.paused_because = None
    project.note_change()


def _forget_id(db: Session, keys: Keys, patient: PatientId, misfiled: list[UUID], by: User) -> None:
    """Remove it from other people's images, where it came by mistake, and from the groups that they stay in."""
    for link in db.scalars(
        select(SourceLink).where(SourceLink.image_id.in_(misfiled) | SourceLink.rejected)
    ).all():
        if patient.is_named_by(unseal(keys, link.sealed)):
            db.delete(link)
    for image_id in misfiled:
        record(
            db,
            by,
            "image.settle_patient",
            project_id=db.get_one(Image, image_id).project_id,
            subject=image_id,
        )
    db.execute(delete(PatientKey).where(PatientKey.digest == keys.patient(patient.value, patient.issuer)))
