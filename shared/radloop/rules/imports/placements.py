"""Noting images' patients and splits before an import, and giving them back when it is undone.

Much may have happened in between, so patients are not restored but worked out again, from the ids that remain.
"""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from sqlalchemy import BigInteger, Select, delete, exists, insert, literal, or_, select, update
from sqlalchemy.orm import Session

from radloop.platform.database.engine import insert_new, rows_among
from radloop.platform.keys import Keys
from radloop.rules.images.sources import unseal
from radloop.rules.patients.identity import keys_in, survivor_of
from radloop.rules.patients.splits import PlainPatient, may_move, random_split
from radloop.rules.queue.batches import drop_waiting_tasks
from radloop.schemas.images import ImageStatus
from radloop.schemas.jobs import JobKind, JobQueue, JobState
from radloop.schemas.patients import Split
from radloop.tables.images import Image, SourceLink
from radloop.tables.imports import STANDING, Import, ImportEntry, Placement
from radloop.tables.jobs import Job
from radloop.tables.labels import Label, Read
from radloop.tables.masks import Mask
from radloop.tables.models import ModelVersion
from radloop.tables.patients import Patient, PatientKey
from radloop.tables.queue import Lease
from radloop.tables.synthetic import Provenance
from radloop.tables.volumes import Series

_STATE = ("named", "split", "split_fixed", "split_given")


def note_placements(db: Session, import_id: int, patients: Collection[int]) -> None:
    """Of all these patients' images. Call it before they change; what is already noted stays."""
    noted = exists().where(Placement.import_id == import_id, Placement.image_id == Image.id)
    columns = (literal(import_id, BigInteger), Image.id, Image.patient_id, Image.retired)
    rows = select(*columns, *(getattr(Patient, name) for name in _STATE)).select_from(Image).join(Patient)
    names = ["import_id", "image_id", "patient_id", "retired", *_STATE]
    db.execute(insert(Placement).from_select(names, rows.where(Image.patient_id.in_(patients), ~noted)))


@dataclass
class Member:
    """An image of a patient that the import may have changed."""

    id: UUID
    patient: Patient
    retired: bool
    in_cohort: bool
    is_erased: bool
    is_newer: bool  # than the import
    is_labelled: bool
    # Since the import, a reader has had it or a model has learnt from it.
    was_used: bool
    before: Placement | None = None
    before_later_import: Placement | None = None
    split_by_import: bool = False
    splits_by_later_import: tuple[Split, ...] = ()


@dataclass
class Group:
    """One patient, as they will be."""

    members: list[Member]
    keys: set[bytes]
    state: PlainPatient
    named: bool
    # The import's split stays, since it has been used.
    keeps_split: bool


def regroup(db: Session, keys: Keys, record: Import, patient_ids: Collection[int]) -> list[Group]:
    """What these patients come to without the import."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    members = _members(db, record, patient_ids)
    existing = set(db.scalars(select(PatientKey.digest).where(PatientKey.patient_id.in_(patient_ids))))
    same = DisjointSet(members)
    naming = set()
    for image_id, token, is_id in _ties(db, keys, record, members):
        # It only parts: ids that did not join these images before do not join them now.
        if not isinstance(token, bytes) or token in existing:
            same.add(node := (members[image_id].patient.id, token))
            same.merge(image_id, node)
            if is_id:
                naming.add(image_id)
    groups = []
    for nodes in same.subsets():
        theirs = [members[node] for node in nodes if isinstance(node, UUID)]
        digests = {node[1] for node in nodes if isinstance(node, tuple) and isinstance(node[1], bytes)}
        named = any(each.id in naming or (each.before and each.before.named) for each in theirs)
        state, keeps_split = _state(theirs)
        groups.append(Group(theirs, digests, state, named, keeps_split))
    return groups


def _members(db: Session, record: Import, patient_ids: Collection[int]) -> dict[UUID, Member]:
    used = exists().where(Lease.image_id == Image.id, Lease.leased_at >= record.created_at)
    learnable = exists().where(Read.image_id == Image.id) | exists().where(Mask.image_id == Image.id)
    facts = (
        Image.retired,
        Image.cohort.is_not(None),
        Image.status == ImageStatus.ERASED,
        Image.created_at > record.created_at,
        exists().where(Label.image_id == Image.id),
        or_(used, learnable) if _has_learnt_since(db, record) else used,
    )
    rows = db.execute(
        select(Image.id, Patient, *facts).join(Patient).where(Image.patient_id.in_(patient_ids))
    )
    members = {row[0]: Member(*row) for row in rows}
    theirs = select(Image.id).where(Image.patient_id.in_(patient_ids))
    since = or_(Import.id == record.id, (Import.id > record.id) & Import.state.in_(STANDING))
    placements = select(Placement).join(Import).where(Placement.image_id.in_(theirs), since)
    for placement in db.scalars(placements.order_by(Import.id.desc())):
        if placement.import_id == record.id:
            members[placement.image_id].before = placement
        else:
            members[placement.image_id].before_later_import = placement
    entries = select(Import.id, ImportEntry.image_id, ImportEntry.said).select_from(ImportEntry).join(Import)
    for import_id, image_id, said in db.execute(
        entries.where(ImportEntry.image_id.in_(theirs), since).order_by(Import.id)
    ):
        if import_id == record.id:
            members[image_id].split_by_import = "splits" in said
        elif "splits" in said and Split.EXTERNAL not in said["splits"]:  # `in_cohort` tells that
            members[image_id].splits_by_later_import = tuple(map(Split, said["splits"]))
    return members


def _has_learnt_since(db: Session, record: Import) -> bool:
    versions = exists().where(
        ModelVersion.project_id == record.project_id, ModelVersion.created_at >= record.created_at
    )
    cycles = exists().where(Job.project_id == record.project_id, Job.kind == JobKind.CYCLE)
    trained = (Job.queue == JobQueue.TRAIN) & (Job.finished_at >= record.created_at)
    return bool(db.scalar(select(versions | cycles.where((Job.state == JobState.RUNNING) | trained))))


def _ties(
    db: Session, keys: Keys, record: Import, members: dict[UUID, Member]
) -> Iterator[tuple[UUID, Hashable, bool]]:
    """An image, something that it shares with the rest of its patient, and whether that is their id."""

    def among(query: Select[UUID, Any], column: Any) -> Iterator[tuple[UUID, Any]]:
        return ((image_id, value) for image_id, value in rows_among(db, query, column, members))

    for member in members.values():
        yield member.id, member.id, False
        if member.before:
            yield member.id, member.before.patient_id, False
    links = select(SourceLink.image_id, SourceLink.sealed).where(
        SourceLink.import_id.is_distinct_from(record.id)
    )
    for image_id, sealed in among(links, SourceLink.image_id):
        source = unseal(keys, sealed)
        yield from ((image_id, digest, bool(source.patient_id)) for digest in keys_in(keys, source))
    others = select(ImportEntry.image_id, ImportEntry.said).join(Import)
    for image_id, said in among(
        others.where(Import.state.in_(STANDING), Import.id != record.id), ImportEntry.image_id
    ):
        yield from ((image_id, bytes.fromhex(digest), True) for digest in said.get("keys", ()))
    for made, origin in ((Provenance.image_id, Provenance.source_id), (Series.image_id, Series.copy_of)):
        yield from (
            (image_id, other, False) for image_id, other in among(select(made, origin), made) if other
        )


def _state(members: list[Member]) -> tuple[PlainPatient, bool]:
    """Their split, and whether it is the import's after all."""
    current = members[0].patient
    now = PlainPatient(current.id, current.split, current.split_fixed, current.split_given)
    earlier = []
    for member in members:
        if placed := member.before or (None if member.is_newer else member.before_later_import):
            earlier.append(
                PlainPatient(placed.patient_id, placed.split, placed.split_fixed, placed.split_given)
            )
        elif not member.is_newer:  # an upload has joined it to them, from a split that nothing records
            earlier.append(now)
    state = survivor_of(earlier or [now])
    if any(each.in_cohort for each in members):
        return state._replace(split=Split.EXTERNAL, split_given=True), False
    if state.split is Split.EXTERNAL:  # the image that put them there is another patient's now
        internal = [each for each in earlier if each.split is not Split.EXTERNAL]
        state = survivor_of(internal or [PlainPatient(state.id, random_split(), False, False)])
    for allowed in {each.splits_by_later_import for each in members} - {()}:
        if state.split in allowed or may_move(state, allowed):
            split = now.split if now.split in allowed else random_split(allowed)
            state = state._replace(split=state.split if state.split_fixed else split, split_given=True)
    if now.split is Split.EXTERNAL or not now.split_fixed or state.split_fixed:
        return state, False
    was_used = any(each.was_used for each in members)
    # Another table's labels may have been exported in the split that this one dealt by chance.
    is_relied_on = any(each.is_labelled for each in members) and not any(
        each.split_by_import for each in members
    )
    if was_used or is_relied_on:
        return state._replace(split=now.split, split_fixed=True), was_used and state.split is not now.split
    return state, False


def place(db: Session, record: Import, groups: list[Group]) -> None:
    """Write what `regroup` has worked out."""
    current = {member.patient.id: member.patient for group in groups for member in group.members}
    was_training = {patient.id for patient in current.values() if patient.split is Split.TRAIN}
    split_now = {patient.id: patient.split for patient in current.values()}
    merged = select(Patient).where(Patient.id.in_({group.state.id for group in groups}), Patient.merged)
    free = current | {patient.id: patient for patient in db.scalars(merged)}
    db.execute(delete(PatientKey).where(PatientKey.patient_id.in_(current)))
    images = []
    patient_keys = []
    moved = []
    # Those with a number of their own to go back to choose first.
    for group in sorted(groups, key=lambda group: not any(each.before for each in group.members)):
        state = group.state
        patient = free.pop(state.id, None) or Patient(project_id=record.project_id)
        patient.named = group.named
        patient.split = state.split
        patient.split_fixed = state.split_fixed
        patient.split_given = state.split_given
        patient.merged = False
        patient.erased = all(each.is_erased for each in group.members)
        if patient not in db:
            db.add(patient)
            db.flush()
        for member in group.members:
            trained_on = member.was_used and member.patient.id in was_training
            images.append(
                {"id": member.id, "patient_id": patient.id, "retired": _retired(member, state, trained_on)}
            )
            moved += [member.id] * (split_now[member.patient.id] is not state.split)
        patient_keys += [
            {"project_id": record.project_id, "digest": digest, "patient_id": patient.id}
            for digest in group.keys
        ]
    for patient in free.values():
        patient.merged = True
    db.execute(update(Image), images)
    insert_new(db, PatientKey, patient_keys)
    drop_waiting_tasks(db, moved)
    _hand_on(db, record, groups)


def _retired(member: Member, state: PlainPatient, trained_on: bool) -> bool:
    if member.retired:
        before = member.before or member.before_later_import
        return before is None or before.retired or before.split is not state.split
    return trained_on and state.split in (Split.VALIDATION, Split.TEST)


def _hand_on(db: Session, record: Import, groups: list[Group]) -> None:
    """Later imports found these images as this one left them. Now they found them as it did, but for any use since."""
    ours = {
        each.id: (before, group.state)
        for group in groups
        for each in group.members
        if (before := each.before or each.before_later_import)
    }
    later = select(Placement).where(Placement.image_id.in_(ours), Placement.import_id > record.id)
    for placement in db.scalars(later).all():
        before, state = ours[placement.image_id]
        was_fixed = placement.split_fixed
        for name in ("patient_id", "retired", *_STATE):
            setattr(placement, name, getattr(before, name))
        if was_fixed and state.split_fixed and not before.split_fixed:
            placement.split = state.split
            placement.split_fixed = True
    db.flush()
    db.execute(delete(Placement).where(Placement.import_id == record.id, Placement.image_id.in_(ours)))
