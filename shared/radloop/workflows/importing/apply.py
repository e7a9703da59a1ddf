"""Carrying out a plan: patients first, then splits, then the rest, so that no label is used in the wrong split."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.platform.database.engine import chunks, insert_new, rows_among
from radloop.platform.keys import Keys
from radloop.rules.images.sources import link_digest, remember_sources
from radloop.rules.imports.history import step
from radloop.rules.imports.placements import note_placements
from radloop.rules.imports.values import current_values, store_values
from radloop.rules.labels.table_reads import add_table_reads
from radloop.rules.patients.identity import name_patients
from radloop.rules.patients.splits import give_split, move_unfixed, stratified_splits
from radloop.rules.queue.batches import drop_unservable_tasks, drop_waiting_tasks
from radloop.schemas.images import ImageStatus, SourceOut
from radloop.schemas.labels import Answer
from radloop.schemas.patients import Split
from radloop.tables.images import Image
from radloop.tables.imports import Import, ImportEntry
from radloop.tables.labels import Label
from radloop.tables.patients import Patient, PatientKey
from radloop.tables.projects import Project
from radloop.workflows.importing.patient_plan import PatientName
from radloop.workflows.importing.plan import Plan


def apply_plan(backend: Backend, record: Import, plan: Plan, *, leave_cohort: bool) -> None:
    for chunk in chunks(plan.patients.names, 200):
        with _step(backend, record, chunk) as (db, project, image_ids):
            _join_patients(
                db, backend.keys, project, record, {each: plan.patients.names[each] for each in image_ids}
            )
    for chunk in chunks(plan.patients.splits):
        with _step(backend, record, chunk) as (db, project, image_ids):
            _give_splits(
                db, project, record, {each: plan.patients.splits[each] for each in image_ids}, leave_cohort
            )
    _stratify(backend, record, plan)
    for chunk in chunks(
        dict.fromkeys((*plan.reads, *plan.values, *plan.patients.names, *plan.patients.splits))
    ):
        with _step(backend, record, chunk) as (db, project, image_ids):
            _store(db, backend.keys, project, record, plan, image_ids)
    with step(backend.database, record) as (db, project):
        drop_unservable_tasks(db, project)  # a view may have made an image ineligible


def _store(
    db: Session, keys: Keys, project: Project, record: Import, plan: Plan, image_ids: list[UUID]
) -> None:
    values = {each: plan.values.get(each, {}) for each in image_ids}
    before = current_values(db, values)
    entries = [
        {"import_id": record.id, "image_id": each, "said": _said(keys, plan, each), "before": before[each]}
        for each in image_ids
    ]
    insert_new(db, ImportEntry, entries)
    store_values(db, project, {each: values[each] for each in image_ids if values[each] != before[each]})
    reads = {
        each: [read._replace(import_id=record.id, user_id=record.user_id) for read in plan.reads[each]]
        for each in image_ids
        if each in plan.reads
    }
    add_table_reads(db, project, reads)


@contextmanager
def _step(
    backend: Backend, record: Import, image_ids: list[UUID]
) -> Iterator[tuple[Session, Project, list[UUID]]]:
    """Without the images whose patient has been erased since the plan was made."""
    with step(backend.database, record) as (db, project):
        erased = set(
            db.scalars(select(Image.id).where(Image.id.in_(image_ids), Image.status == ImageStatus.ERASED))
        )
        yield db, project, [each for each in image_ids if each not in erased]


def _source(name: PatientName) -> SourceOut:
    return SourceOut(patient_id=name.patient, issuer=name.issuer or None)


def _said(keys: Keys, plan: Plan, image_id: UUID) -> dict[str, Any]:
    names = plan.patients.names.get(image_id, [])
    said = {
        "reads": [[read.reader, read.answers] for read in plan.reads.get(image_id, [])],
        "keys": [name.key.hex() for name in names],
        "links": [link_digest(keys, image_id, _source(name)).hex() for name in names if name.patient],
        "splits": plan.patients.splits.get(image_id),
    }
    return {key: value for key, value in said.items() if value}


def _join_patients(
    db: Session, keys: Keys, project: Project, record: Import, names_of: dict[UUID, list[PatientName]]
) -> None:
    named = [(image_id, name) for image_id, names in names_of.items() for name in names]
    digests = {name.key for _, name in named}
    owners = select(PatientKey.patient_id).where(
        PatientKey.project_id == project.id, PatientKey.digest.in_(digests)
    )
    own = select(Image.patient_id).where(Image.id.in_(names_of))
    note_placements(db, record.id, {*db.scalars(owners), *db.scalars(own)})
    if name_patients(db, project.id, [(image_id, name.key) for image_id, name in named]):
        project.note_change()
    remember_sources(
        db, keys, [(image_id, _source(name)) for image_id, name in named if name.patient], record.id
    )


def _give_splits(
    db: Session, project: Project, record: Import, splits: dict[UUID, tuple[Split, ...]], leave_cohort: bool
) -> None:
    patients = db.execute(select(Image.id, Patient).join(Patient).where(Image.id.in_(splits))).all()
    note_placements(db, record.id, {patient.id for _, patient in patients})
    moved = [
        patient.id
        for each, patient in patients
        if give_split(patient, splits[each], leave_cohort=leave_cohort)
    ]
    if moved:
        drop_waiting_tasks(db, select(Image.id).where(Image.patient_id.in_(moved)))
        project.note_change()


def _stratify(backend: Backend, record: Import, plan: Plan) -> None:
    """Spread the findings of newly labelled patients over the splits, where those are still free."""
    findings_of: dict[int, set[str]] = defaultdict(set)
    fresh = select(Image.id, Image.patient_id).join(Patient).outerjoin(Label)
    fresh = fresh.where(Label.image_id.is_(None), ~Patient.split_fixed, ~Patient.split_given)
    with backend.database.read() as db:
        for image_id, patient_id in rows_among(db, fresh, Image.id, plan.reads):
            answers = (pair for read in plan.reads[image_id] for pair in read.answers.items())
            findings_of[patient_id].update(key for key, answer in answers if answer == Answer.PRESENT)
    for splits in chunks(stratified_splits(findings_of).items()):
        with step(backend.database, record) as (db, _):
            note_placements(db, record.id, [patient_id for patient_id, _ in splits])
            drop_waiting_tasks(db, select(Image.id).where(Image.patient_id.in_(move_unfixed(db, splits))))
