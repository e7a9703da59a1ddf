"""Finding the images of a study or a patient that a table names, from the ids and paths that they came with."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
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

# More than a study has, so it is a folder that happens to have the same name.
_MOST_IMAGES = 100
_STUDY_PREFIX = re.compile(r"^(s|st|study|acc|accession|exam)?[-_ ]?0*(?=\d+$)")
_PATIENT_PREFIX = re.compile(r"^(p|pt|pat|patient|sub|subject)?[-_ ]?0*(?=\d+$)")


class StudyName(NamedTuple):
    study: str
    patient: str  # it may be empty


@dataclass
class _Candidate:
    images: set[UUID] = field(default_factory=set)
    patients: set[str] = field(default_factory=set)


# A name that it may go by, and what tells it from others of that name.
_Names = Callable[[SourceOut], Iterator[tuple[str, str]]]


def table_study_uid(keys: Keys, name: StudyName) -> str:
    """For pictures, which have no study of their own. Many tables count each patient's studies from 1."""
    return keys.uid(f"study {fold(name.patient)} {fold(name.study)}")


def find_studies(
    db: Session, keys: Keys, project_id: int, names: Collection[StudyName]
) -> dict[StudyName, set[UUID] | Miss]:
    """By UID, accession number or folder, or as an earlier table named it."""
    candidates = _candidates(db, keys, project_id, {_bare_study(name.study) for name in names}, _study_names)
    name_of = {table_study_uid(keys, name): name for name in names if name.patient}
    name_of |= {name.study: name for name in names}
    known: dict[StudyName, set[UUID]] = defaultdict(set)
    for image_id, study_uid in db.connection().execute(
        select(Image.id, Image.study_uid).where(Image.project_id == project_id, ~Image.synthetic)
    ):
        if study_uid in name_of:
            known[name_of[study_uid]].add(image_id)
    found = {}
    for name in names:
        same_name = list(candidates.get(_bare_study(name.study), {}).values())
        theirs = [each for each in same_name if _bare_patient(name.patient) in each.patients]
        match = _only(theirs or same_name, _MOST_IMAGES)
        found[name] = known.get(name, match) if isinstance(match, Miss) else match
    return found


def find_patients(
    db: Session, keys: Keys, project_id: int, ids: Collection[str]
) -> dict[str, set[UUID] | Miss]:
    """By id or folder."""
    candidates = _candidates(db, keys, project_id, set(map(_bare_patient, ids)), _patient_names)
    return {each: _only(list(candidates.get(_bare_patient(each), {}).values())) for each in ids}


def _only(candidates: list[_Candidate], most_images: float = float("inf")) -> set[UUID] | Miss:
    """A folder and a UID may name the same images."""
    if not candidates:
        return Miss.UNKNOWN
    largest = max((each.images for each in candidates), key=len)
    unique = len(largest) <= most_images and all(each.images <= largest for each in candidates)
    return largest if unique else Miss.AMBIGUOUS


def _candidates(
    db: Session, keys: Keys, project_id: int, wanted: set[str], names_of: _Names
) -> dict[str, dict[str, _Candidate]]:
    links = select(SourceLink.image_id, SourceLink.sealed).join(Image)
    links = links.where(Image.project_id == project_id, ~SourceLink.rejected)
    found: dict[str, dict[str, _Candidate]] = defaultdict(lambda: defaultdict(_Candidate))
    for image_id, sealed in db.connection().execute(links.execution_options(yield_per=5000)):
        source = unseal(keys, sealed)
        for name, identity in names_of(source):
            if name in wanted:
                found[name][identity].images.add(image_id)
                found[name][identity].patients.update(name for name, _ in _patient_names(source))
    return found


def _study_names(source: SourceOut) -> Iterator[tuple[str, str]]:
    for uid in filter(None, (source.study_uid, source.series_uid)):
        yield _bare_study(uid), uid
    if source.accession_number:
        yield _bare_study(source.accession_number), f"{source.accession_number} {source.patient_id}"
    for folder, path in _folders(source)[-2:]:
        yield _bare_study(folder), path


def _patient_names(source: SourceOut) -> Iterator[tuple[str, str]]:
    if source.patient_id:
        yield _bare_patient(source.patient_id), f"{fold(source.issuer or '')} {fold(source.patient_id)}"
    else:
        yield from ((_bare_patient(folder), path) for folder, path in _folders(source)[-3:])


def _folders(source: SourceOut) -> list[tuple[str, str]]:
    """Each one's name and path, from the top down. A CT series has its own folder as its `file`."""
    parts = (source.file or "").replace("\\", "/").split("/")
    is_series = source.series_uid and not source.sop_uid
    return [(parts[at], "/".join(parts[: at + 1])) for at in range(len(parts) - (not is_series))]


@lru_cache(maxsize=1024)
def _bare_study(name: str) -> str:
    """The folder `s0701` is the study 701."""
    return _STUDY_PREFIX.sub("", fold(name))


@lru_cache(maxsize=1024)
def _bare_patient(name: str) -> str:
    return _PATIENT_PREFIX.sub("", fold(name))
