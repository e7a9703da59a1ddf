"""What a table would do to patients and their splits."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple
from uuid import UUID, uuid4

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.inputs.tables.rows import Row, Table
from radloop.platform.database.engine import rows_among
from radloop.platform.keys import Keys
from radloop.rules.patients.identity import retires_if_moved, survivor_of
from radloop.rules.patients.splits import PlainPatient, may_move
from radloop.schemas.imports import ProblemKind
from radloop.schemas.patients import Split
from radloop.tables.images import Image
from radloop.tables.patients import Patient, PatientKey

_MANY_IMAGES = 20
_RETIRED_SHOWN = 1000


class Matched(NamedTuple):
    """An image that the table names."""

    rows: list[Row]
    patient: PlainPatient
    synthetic: bool
    is_picture: bool  # and no DICOM or volume
    study_uid: str


class PatientName(NamedTuple):
    key: bytes
    # The id that the key stands for. A path or an export's number has none.
    patient: str = ""
    issuer: str = ""


@dataclass
class PatientPlan:
    names: dict[UUID, list[PatientName]] = field(default_factory=dict)
    # Those that each image's patient is to be in one of.
    splits: dict[UUID, tuple[Split, ...]] = field(default_factory=dict)
    cohorts: dict[UUID, str | None] = field(default_factory=dict)
    changes_anything: bool = False


def plan_patients(
    db: Session, keys: Keys, project_id: int, table: Table, images: dict[UUID, Matched], *, leave_cohort: bool
) -> PatientPlan:
    """A synthetic image stays with its source's patient, and in training."""
    real = {image_id: image for image_id, image in images.items() if not image.synthetic}
    plan = PatientPlan(names=_names(keys, real))
    table.result.patients_set = len(plan.names)
    # A patient leaves a cohort only if all their images in it do.
    in_cohorts = select(Image.id, Image.patient_id).where(
        Image.project_id == project_id, Image.cohort.is_not(None)
    )
    staying = (
        {patient for image_id, patient in db.execute(in_cohorts) if image_id not in real}
        if leave_cohort
        else set()
    )
    largest = 0
    moved: dict[int, Row] = {}
    counts: Counter[str] = Counter()
    for parts, theirs in _joined(db, project_id, plan, real):
        survivor = parts[0]
        if len(parts) > 1:
            survivor = survivor_of(parts)
            moved |= _giving_way(table, parts, survivor, theirs[0][1].rows[0])
        largest = max(largest, len(theirs))
        may_leave = leave_cohort and staying.isdisjoint(part.id for part in parts)
        rows = [row for _, image in theirs for row in image.rows if row.splits or row.cohort]
        if rows and (allowed := _given_split(table, rows, survivor, may_leave)):
            counts[" or ".join(allowed)] += len(theirs)
            plan.changes_anything |= survivor.split not in allowed
            _note_split(plan, theirs, allowed)
    table.result.splits_set = dict(counts)
    if largest >= max(_MANY_IMAGES, len(real) / 2):
        table.result.notes.append(
            f"{largest:,} of the {len(real):,} images are of one patient, and so in one split. "
            "If that id is a placeholder, ignore its column."
        )
    _report_retirements(db, table, real, moved)
    return plan


def _names(keys: Keys, images: dict[UUID, Matched]) -> dict[UUID, list[PatientName]]:
    # An export's numbers mean nothing in another file, and nothing new where they already are one patient.
    this_table = uuid4().hex
    patients_of = defaultdict(set)
    for image in images.values():
        for row in image.rows:
            if row.group:
                patients_of[row.group].add(image.patient.id)

    @cache
    def name(patient: str, issuer: str, group: str, folder: str) -> PatientName | None:
        if patient:
            return PatientName(keys.patient(patient, issuer), patient, issuer)
        if group and len(patients_of[group]) > 1:
            return PatientName(keys.digest("export", this_table, group))
        return PatientName(keys.digest("folder", folder)) if folder else None

    named = {}
    for image_id, image in images.items():
        names = []
        for row in image.rows:
            if (each := name(row.patient, row.issuer, row.group, row.folder)) and each not in names:
                names.append(each)
        if names:
            named[image_id] = names
    return named


def _joined(
    db: Session, project_id: int, plan: PatientPlan, images: dict[UUID, Matched]
) -> Iterator[tuple[list[PlainPatient], list[tuple[UUID, Matched]]]]:
    """Each set of patients that would be one, with their images in the table."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and only tables need it

    patients = {image.patient.id: image.patient for image in images.values()}
    digests = {name.key for names in plan.names.values() for name in names}
    owners = select(PatientKey.digest, *(getattr(Patient, column) for column in PlainPatient._fields)).join(
        Patient
    )
    owner_of = {}
    for digest, *state in rows_among(
        db, owners.where(PatientKey.project_id == project_id), PatientKey.digest, digests
    ):
        owner_of[digest] = state[0]
        patients.setdefault(state[0], PlainPatient(*state))
    plan.changes_anything = len(owner_of) < len(digests)
    same = DisjointSet(patients)
    for image_id, names in plan.names.items():
        own = images[image_id].patient.id
        for name in names:
            if (owner := owner_of.setdefault(name.key, own)) != own:
                plan.changes_anything |= same.merge(owner, own)
    root_of = {patient_id: same[patient_id] for patient_id in patients}
    parts_of = defaultdict(list)
    for patient_id, root in root_of.items():
        parts_of[root].append(patients[patient_id])
    images_of = defaultdict(list)
    for image_id, image in images.items():
        images_of[root_of[image.patient.id]].append((image_id, image))
    return ((parts_of[root], theirs) for root, theirs in images_of.items())


def _giving_way(table: Table, parts: list[PlainPatient], survivor: PlainPatient, row: Row) -> dict[int, Row]:
    """The patients whose fixed split gives way when they are joined. A given one that does is reported."""
    losers = [part for part in parts if part.split is not survivor.split]
    # Between training and validation, the choice was often left to chance.
    given = {part.split for part in losers if part.split_given and not part.split_fixed}
    if Split.TEST in given or (given and survivor.split in (Split.TEST, Split.EXTERNAL)):
        reason = f"This patient's images were given different splits. All of them go in {survivor.split}."
        table.problems.append(row.problem(ProblemKind.SPLIT_CONFLICT, reason))
    return {part.id: row for part in losers if part.split_fixed}


def _given_split(
    table: Table, rows: list[Row], patient: PlainPatient, leave_cohort: bool
) -> tuple[Split, ...]:
    """What one patient's rows allow. Empty if the patient cannot move there."""

    def report(reason: str) -> None:
        table.problems += [row.problem(ProblemKind.SPLIT_CONFLICT, reason) for row in rows]

    asked = {(Split.EXTERNAL,) if row.cohort else row.splits for row in rows}
    allowed, *others = asked
    if others:
        allowed = tuple(split for split in Split if all(split in each for each in asked))
    if not allowed:
        allowed = (next(split for split in Split if any(split in each for each in asked)),)
        named = ", ".join(sorted({split for each in asked for split in each}))
        report(
            f"The table puts one patient in several splits ({named}). All their images go in {allowed[0]}."
        )
    if patient.split in allowed:
        return allowed
    if not may_move(patient, allowed, leave_cohort=leave_cohort):
        cause = "is in a cohort" if patient.split is Split.EXTERNAL else f"has been used in {patient.split}"
        report(
            f"The patient {cause}, and stays there. Give splits before images are read, trained on or exported."
        )
        return ()
    if patient.split_fixed:
        report(
            f"The patient has been used in {patient.split}. They join the cohort, but earlier models may know them."
        )
    return allowed


def _note_split(plan: PatientPlan, images: list[tuple[UUID, Matched]], allowed: tuple[Split, ...]) -> None:
    for image_id, image in images:
        if image.patient.split is Split.EXTERNAL and Split.EXTERNAL not in allowed:
            plan.cohorts[image_id] = None
        for row in image.rows:
            if row.splits or row.cohort:
                plan.splits[image_id] = allowed
            if row.cohort:
                plan.cohorts[image_id] = row.cohort


def _report_retirements(
    db: Session, table: Table, images: dict[UUID, Matched], moved: dict[int, Row]
) -> None:
    """`moved` has a row for each patient whose fixed split would give way."""
    used = select(Image.id, Image.patient_id).where(retires_if_moved())
    retired = list(rows_among(db, used, Image.patient_id, moved))
    table.result.retired = [image_id for image_id, _ in retired[:_RETIRED_SHOWN]]
    for image_id, patient_id in retired:
        row = images[image_id].rows[0] if image_id in images else moved[patient_id]
        reason = f"Image {image_id} is retired: its patient is also in a split that takes precedence."
        table.problems.append(
            row.line.problem(ProblemKind.RETIRED, row.name if image_id in images else None, reason)
        )
