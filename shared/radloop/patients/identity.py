"""Which images belong to one patient. Patients are only ever joined, never parted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from uuid import UUID

from sqlalchemy import delete, exists, or_, select, update
from sqlalchemy.orm import Session

from radloop.images.orm import Image
from radloop.labels.orm import Label
from radloop.patients.orm import Patient, PatientKey
from radloop.patients.schemas import Split
from radloop.patients.splits import random_split
from radloop.queue.batches import drop_waiting_tasks
from radloop.queue.orm import Lease


def name_patients(db: Session, project_id: int, keys_of: Sequence[tuple[UUID, bytes]]) -> list[UUID]:
    """Record that each image's patient goes by that key. Returns the images that this retired."""
    images = select(Image.id, PatientKey.digest).join(PatientKey, PatientKey.patient_id == Image.patient_id)
    known = set(map(tuple, db.execute(images.where(Image.id.in_([image_id for image_id, _ in keys_of])))))
    images_of = defaultdict(list)
    for image_id, digest in keys_of:
        if (image_id, digest) not in known:
            images_of[digest].append(image_id)
    retired: list[UUID] = []
    for digest, image_ids in images_of.items():
        current = db.scalars(select(Image.patient_id).where(Image.id.in_(image_ids))).all()
        retired += identify(db, project_id, [digest], named=True, also=current)[1]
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
        patient, retired = _join(db, parts)
        patient.named |= named
    else:
        patient = Patient(project_id=project_id, named=named, split=random_split())
        db.add(patient)
        db.flush()
    db.add_all(
        PatientKey(project_id=project_id, digest=new, patient_id=patient.id) for new in digests - known.keys()
    )
    return patient, retired


def _join(db: Session, parts: list[Patient]) -> tuple[Patient, list[UUID]]:
    if fixed := [part for part in parts if part.split_fixed]:
        kept = min(fixed, key=lambda part: list(Split).index(part.split))
    else:
        # Nothing is at stake yet. Letting training win here would drain the evaluation splits.
        kept = min(parts, key=lambda part: part.id)
    retired: list[UUID] = []
    for part in parts:
        if part is kept:
            continue
        theirs = Image.patient_id == part.id
        if part.split is not kept.split:
            drop_waiting_tasks(db, select(Image.id).where(theirs))
            if part.split_fixed:
                used = or_(
                    exists().where(Label.image_id == Image.id), exists().where(Lease.image_id == Image.id)
                )
                retire = update(Image).where(theirs, used, ~Image.retired).values(retired=True)
                retired += db.scalars(retire.returning(Image.id))
        db.execute(update(Image).where(theirs).values(patient_id=kept.id))
        db.execute(update(PatientKey).where(PatientKey.patient_id == part.id).values(patient_id=kept.id))
        kept.named |= part.named
        db.execute(delete(Patient).where(Patient.id == part.id))
    return kept, retired
