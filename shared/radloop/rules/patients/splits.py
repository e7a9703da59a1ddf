"""Patient-level splits: 70% training, 10% validation, 20% test."""

import random
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from radloop.platform.database.engine import chunks
from radloop.schemas.patients import Split
from radloop.tables.images import Image
from radloop.tables.labels import Label
from radloop.tables.patients import Patient

_T = Split.TRAIN
_V = Split.VALIDATION
_E = Split.TEST
# Evenly spread, so that any run of consecutive places is close to 70/10/20 as well.
_DEAL = (_T, _E, _T, _T, _V, _T, _E, _T, _T, _T)


def random_split() -> Split:
    return random.choice(_DEAL)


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
    """Give these patients their splits, unless theirs is fixed. Returns those that moved."""
    splits = list(splits)
    moved: list[int] = []
    for split in Split:
        for ids in chunks(patient for patient, target in splits if target is split):
            movable = update(Patient).where(Patient.id.in_(ids), ~Patient.split_fixed, Patient.split != split)
            moved += db.scalars(movable.values(split=split).returning(Patient.id))
    return moved


def fix_labelled_splits(db: Session, project_id: int) -> None:
    """Call before labels are trained on, evaluated on or exported: that is their first use."""
    labelled = select(Image.patient_id).join(Label).where(Label.project_id == project_id)
    unfixed = update(Patient).where(~Patient.split_fixed, Patient.id.in_(labelled))
    db.execute(unfixed.values(split_fixed=True), execution_options={"synchronize_session": False})
