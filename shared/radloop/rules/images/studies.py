"""Finding the images of a study or a patient that a table names, from the ids and paths that they came with."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.inputs.names import Miss
from radloop.platform.keys import Keys
from radloop.rules.images.sources import unseal
from radloop.schemas.base import fold
from radloop.schemas.images import SourceOut
from radloop.tables.images import Image, SourceLink
from radloop.tables.patients import Patient

# More than a study has, so it is a folder that happens to have the same name.
_MOST_IMAGES = 100
_STUDY_PREFIX = re.compile(r"^(s|st|study|acc|accession|exam)?[-_ ]?0*(?=\d+$)")
_PATIENT_PREFIX = re.compile(r"^(p|pt|pat|patient|sub|subject)?[-_ ]?0*(?=\d+$)")


StudyName = tuple[str, str]  # the study, and its patient if the table gives one
# A name that an arrival may go by, and what tells it from others of that name.
_Names = Callable[[SourceOut], list[tuple[str, str]]]


class _Arrival(NamedTuple):
    identity: str  # what tells its study or patient from others of that name
    image_id: UUID
    source: SourceOut


def table_study_uid(keys: Keys, study: str, patient: str) -> str:
    """For pictures, which have no study of their own. Many tables count each patient's studies from 1."""
    return keys.uid(f"study {fold(patient)} {fold(study)}")


def find_studies(
    db: Session, keys: Keys, project_id: int, names: Collection[StudyName]
) -> dict[StudyName, Collection[UUID] | Miss]:
    """By UID, accession number or folder, or as an earlier table named it."""
    bare = {study: _bare(_STUDY_PREFIX, study) for study, _ in names}
    arrivals = _arrivals(db, keys, project_id, set(bare.values()), _study_names)
    by_study = {study: _only(arrivals.get(name, ()), _MOST_IMAGES) for study, name in bare.items()}
    found = {name: by_study[name[0]] for name in names}
    # Where several have its name, the patient tells which is meant.
    of_patient = defaultdict(list)
    for study in (each for each, match in by_study.items() if match is Miss.AMBIGUOUS):
        for arrival in arrivals[bare[study]]:
            for patient, _ in _patient_names(arrival.source):
                of_patient[study, patient].append(arrival)
    for study, patient in found if of_patient else ():
        if theirs := of_patient.get((study, _bare(_PATIENT_PREFIX, patient))):
            found[study, patient] = _only(theirs, _MOST_IMAGES)
    if missed := [name for name, match in found.items() if isinstance(match, Miss)]:
        found |= _named_before(db, keys, project_id, missed)
    return found


def _named_before(
    db: Session, keys: Keys, project_id: int, names: list[StudyName]
) -> dict[StudyName, set[UUID]]:
    """By an earlier table, or in an export."""
    name_of = {table_study_uid(keys, study, patient): (study, patient) for study, patient in names if patient}
    name_of |= {study: (study, patient) for study, patient in names}
    images = select(Image.study_uid, Image.id).where(Image.project_id == project_id, ~Image.synthetic)
    found = defaultdict(set)
    for study_uid, image_id in db.connection().execute(images):
        if study_uid in name_of:
            found[name_of[study_uid]].add(image_id)
    return found


def find_patients(
    db: Session, keys: Keys, project_id: int, ids: Collection[str]
) -> dict[str, Collection[UUID] | Miss]:
    """By id or folder."""
    bare = {each: _bare(_PATIENT_PREFIX, each) for each in ids}
    arrivals = _arrivals(db, keys, project_id, set(bare.values()), _patient_names)
    return {each: _only(arrivals.get(bare[each], ())) for each in ids}


def _only(arrivals: Sequence[_Arrival], most_images: float = float("inf")) -> Collection[UUID] | Miss:
    """A folder and a UID may name the same images."""
    if len(arrivals) < 2:
        return [arrivals[0].image_id] if arrivals else Miss.UNKNOWN
    images_of = defaultdict(set)
    for identity, image_id, _ in arrivals:
        images_of[identity].add(image_id)
    largest = max(images_of.values(), key=len)
    unique = len(largest) <= most_images and all(each <= largest for each in images_of.values())
    return largest if unique else Miss.AMBIGUOUS


def _arrivals(
    db: Session, keys: Keys, project_id: int, wanted: set[str], names_of: _Names
) -> dict[str, list[_Arrival]]:
    links = select(SourceLink.image_id, SourceLink.sealed).join(Image).join(Patient)
    # By patient, in which order images mostly lie on the disk.
    links = links.where(Patient.project_id == project_id, ~SourceLink.rejected)
    found = defaultdict(list)
    for some in db.connection().execute(links.execution_options(yield_per=5000)).partitions():
        for image_id, sealed in some:
            source = unseal(keys, sealed)
            for name, identity in names_of(source):
                if name in wanted:
                    found[name].append(_Arrival(identity, image_id, source))
    return found


def _study_names(source: SourceOut) -> list[tuple[str, str]]:
    names = [(uid.casefold(), uid) for uid in (source.study_uid, source.series_uid) if uid]
    if accession := source.accession_number:
        names.append((_bare(_STUDY_PREFIX, accession), f"{accession} {source.patient_id}"))
    return names + _folders(source, _STUDY_PREFIX, 2)


def _patient_names(source: SourceOut) -> list[tuple[str, str]]:
    if patient := source.patient_id:
        return [(_bare(_PATIENT_PREFIX, patient), f"{fold(source.issuer or '')} {fold(patient)}")]
    return _folders(source, _PATIENT_PREFIX, 3)


def _folders(source: SourceOut, prefix: re.Pattern[str], count: int) -> list[tuple[str, str]]:
    """The bare name and the path of each of the nearest. A CT series has its own folder as its `file`."""
    path = (source.file or "").replace("\\", "/")
    if source.sop_uid or not source.series_uid:
        path = path.rpartition("/")[0]
    folders: list[tuple[str, str]] = []
    while path and len(folders) < count:
        above, _, name = path.rpartition("/")
        folders.append((_bare(prefix, name), path))
        path = above
    return folders


def _bare(prefix: re.Pattern[str], name: str) -> str:
    """The folder `s0701` is the study 701."""
    folded = fold(name)
    found = prefix.match(folded)
    return folded[found.end() :] if found else folded
