"""Which images belong to one patient. Ids only ever join patients; undoing an import may part them again."""

from collections.abc import Iterable, Sequence
from typing import TypeVar
from uuid import UUID

from sqlalchemy import ColumnElement, and_, case, exists, or_, select, update
from sqlalchemy.orm import Session

from radloop.inputs.patient_ids import patient_in_path
from radloop.platform.keys import Keys
from radloop.rules.patients.splits import Placed, random_split
from radloop.rules.queue.batches import drop_waiting_tasks
from radloop.schemas.images import SourceOut
from radloop.schemas.patients import Split
from radloop.tables.images import Image
from radloop.tables.labels import Label
from radloop.tables.patients import Patient, PatientKey
from radloop.tables.queue import Lease

AnyPatient = TypeVar("AnyPatient", bound=Placed)


def keys_in(keys: Keys, source: SourceOut) -> list[bytes]:
    """Those that an arrival is grouped by: its patient's id, or else its study and the patient in its path."""
    if source.patient_id:
        return [keys.patient(source.patient_id, source.issuer or "")]
    by_study = [keys.digest("study", source.study_uid)] if source.study_uid else []
    folder = patient_in_path(f"{source.file}/")  # a CT series' file is its folder
    return [*by_study, keys.digest("folder", folder)] if folder else by_study


def name_patients(db: Session, project_id: int, keys_of: Sequence[tuple[UUID, bytes]]) -> list[UUID]:
    """Record that each image's patient goes by that key. Returns the images that this retired."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and only tables need it

    images = (
        select(Image.id, Patient).join(Patient).where(Image.id.in_([image_id for image_id, _ in keys_of]))
    )
    owners = select(PatientKey.digest, Patient).join(Patient).where(PatientKey.project_id == project_id)
    patient_of = dict(db.execute(images).all())
    known = dict(db.execute(owners.where(PatientKey.digest.in_([digest for _, digest in keys_of]))).all())
    # One key can link several patients, and one patient several keys.
    same: DisjointSet = DisjointSet(
        [*patient_of.values(), *known.values(), *(digest for _, digest in keys_of)]
    )
    for digest, patient in [
        *known.items(),
        *((digest, patient_of[image_id]) for image_id, digest in keys_of),
    ]:
        same.merge(digest, patient)
    groups = same.subsets()
    kept, retired = _join(db, [[each for each in group if isinstance(each, Patient)] for group in groups])
    for patient, group in zip(kept, groups, strict=True):
        patient.named = True
        new = (each for each in group if isinstance(each, bytes) and each not in known)
        db.add_all(PatientKey(project_id=project_id, digest=digest, patient_id=patient.id) for digest in new)
    return retired


def identify(
    db: Session, project_id: int, digests: Iterable[bytes], *, named: bool, also: Iterable[int] = ()
) -> tuple[Patient, list[UUID]]:
    """The one patient who goes by all of `digests` and includes the patients `also`.

    Returns that patient, new if need be, and the evaluation images that joining retired.
    """
    digests = set(digests)
    known: dict[bytes, int] = {}
    if digests:
        lookup = select(PatientKey.digest, PatientKey.patient_id).where(
            PatientKey.project_id == project_id, PatientKey.digest.in_(digests)
        )
        known = dict(db.execute(lookup).all())
    parts = [db.get_one(Patient, patient_id) for patient_id in {*known.values(), *also}]
    retired: list[UUID] = []
    if parts:
        [patient], retired = _join(db, [parts])
        patient.named |= named
    else:
        patient = Patient(project_id=project_id, named=named, split=random_split())
        db.add(patient)
        db.flush()
    db.add_all(
        PatientKey(project_id=project_id, digest=new, patient_id=patient.id) for new in digests - known.keys()
    )
    return patient, retired


def _join(db: Session, groups: list[list[Patient]]) -> tuple[list[Patient], list[UUID]]:
    """Make each group one patient. Returns those, and the images that were retired."""
    kept = [survivor_of(parts) for parts in groups]
    gone = {
        part: survivor
        for parts, survivor in zip(groups, kept, strict=True)
        for part in parts
        if part is not survivor
    }
    if not gone:
        return kept, []
    moved = [part for part, survivor in gone.items() if part.split is not survivor.split]
    drop_waiting_tasks(db, select(Image.id).where(Image.patient_id.in_([part.id for part in moved])))
    retire = update(Image).where(
        Image.patient_id.in_([part.id for part in moved if part.split_fixed]), retires_if_moved()
    )
    retired = list(db.scalars(retire.values(retired=True).returning(Image.id)))
    new_ids = {part.id: survivor.id for part, survivor in gone.items()}
    for table in (Image, PatientKey):
        db.execute(
            update(table)
            .where(table.patient_id.in_(new_ids))
            .values(patient_id=case(new_ids, value=table.patient_id))
        )
    for part, survivor in gone.items():
        survivor.named |= part.named
        survivor.split_fixed |= part.split_fixed
        part.merged = True
    return kept, retired


def retires_if_moved() -> ColumnElement[bool]:
    """Of an image whose patient's split is fixed."""
    used = or_(exists().where(Label.image_id == Image.id), exists().where(Lease.image_id == Image.id))
    return and_(used, ~Image.retired)


def survivor_of(parts: Sequence[AnyPatient]) -> AnyPatient:
    """The one whose split they all take."""
    if settled := [part for part in parts if part.split_fixed or part.split is Split.EXTERNAL]:
        return min(settled, key=lambda part: (list(Split).index(part.split), part.id))
    # Nothing is at stake yet. Letting training win here would drain the evaluation splits.
    return min(
        parts, key=lambda part: (not part.split_given, part.split_given and part.split is Split.TEST, part.id)
    )
