"""Patient-level splits: 70% training, 10% validation, 20% test."""

import random
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

from sqlalchemy import Select, select, update
from sqlalchemy.orm import Session

from radloop.platform.database.engine import chunks
from radloop.schemas.patients import Split
from radloop.tables.images import Image
from radloop.tables.labels import Label
from radloop.tables.patients import Patient


class Placed(Protocol):
    """A patient, or a record of one."""

    @property
    def id(self) -> int: ...
    @property
    def split(self) -> Split: ...
    @property
    def split_fixed(self) -> bool: ...
    @property
    def split_given(self) -> bool: ...


class PlainPatient(NamedTuple):
    """A `Placed` that is no row."""

    id: int
    split: Split
    split_fixed: bool
    split_given: bool


_T = Split.TRAIN
_V = Split.VALIDATION
_E = Split.TEST
# Evenly spread, so that any run of consecutive places is close to 70/10/20 as well.
_DEAL = (_T, _E, _T, _T, _V, _T, _E, _T, _T, _T)


def random_split(among: Collection[Split] = _DEAL) -> Split:
    return random.choice([split for split in _DEAL if split in among] or list(among))


def stratified_splits(findings_of: Mapping[int, Collection[str]]) -> dict[int, Split]:
    """Deal patients to splits so that each finding is spread as evenly as its count allows.

    Patients are lined up by their rarest findings and dealt in turn. The deal starts at a random
    place, which leaves every patient with the same 70/10/20 chances as an unlabelled one.
    """
    frequency = Counter(finding for findings in findings_of.values() for finding in findings)
    patients = random.sample(list(findings_of), len(findings_of))
    patients.sort(
        key=lambda patient: sorted((frequency[finding], finding) for finding in findings_of[patient])
    )
    start = random.randrange(len(_DEAL))
    return {patient: _DEAL[place % len(_DEAL)] for place, patient in enumerate(patients, start)}


def move_unfixed(db: Session, splits: Iterable[tuple[int, Split]]) -> list[int]:
    """Give these patients their splits, unless theirs is fixed or was given. Returns those that moved."""
    splits = list(splits)
    moved: list[int] = []
    for split in Split:
        for ids in chunks(patient for patient, target in splits if target is split):
            movable = update(Patient).where(
                Patient.id.in_(ids), ~Patient.split_fixed, ~Patient.split_given, Patient.split != split
            )
            moved += db.scalars(movable.values(split=split).returning(Patient.id))
    return moved


def may_move(patient: Placed, allowed: Collection[Split], *, leave_cohort: bool = False) -> bool:
    """To a split that a user gives. Joining a cohort ends training on a patient, so it is always allowed."""
    if Split.EXTERNAL in allowed:
        return True
    return not patient.split_fixed and (leave_cohort or patient.split is not Split.EXTERNAL)


def give_split(patient: Patient, allowed: Collection[Split], *, leave_cohort: bool = False) -> bool:
    """Returns whether the patient moved."""
    moves = patient.split not in allowed and may_move(patient, allowed, leave_cohort=leave_cohort)
    if moves:
        patient.split = random_split(allowed)
    patient.split_given |= patient.split in allowed
    return moves


def fix_labelled_splits(db: Session, project_id: int) -> None:
    """Call before labels are trained on, evaluated on or exported: that is their first use."""
    fix_splits(db, select(Image.patient_id).join(Label).where(Label.project_id == project_id))


def fix_splits(db: Session, patients: Select[int]) -> None:
    unfixed = update(Patient).where(~Patient.split_fixed, Patient.id.in_(patients))
    db.execute(unfixed.values(split_fixed=True), execution_options={"synchronize_session": False})
