"""Whose an image is. Splits group images cautiously, and may join two people; this goes by the ids alone.

An image that came with two different ids is in conflict until a person says which is right.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from sqlalchemy import Row, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session, aliased

from radloop.errors import Conflict, NotFound
from radloop.platform.database.engine import chunks
from radloop.platform.keys import Keys
from radloop.rules.audit import record
from radloop.rules.images.sources import open_sources, require_reidentification, unseal
from radloop.rules.projects.lock import lock_project
from radloop.schemas.base import fold
from radloop.schemas.images import IdentifiedSource, RightPatient, SourceOut
from radloop.tables.images import Image, SourceLink
from radloop.tables.projects import Project
from radloop.tables.synthetic import Provenance
from radloop.tables.users import User
from radloop.tables.volumes import Series


@dataclass(frozen=True, order=True)
class PatientId:
    """In the folded form in which ids are compared. `issuer` is empty if none was given."""

    issuer: str
    value: str

    @classmethod
    def of(cls, source: SourceOut | RightPatient) -> "PatientId":
        return cls(fold(source.issuer or ""), fold(source.patient_id or ""))

    def is_named_by(self, source: SourceOut) -> bool:
        """A table mostly repeats a header's id without its issuer."""
        return PatientId.of(source) in (self, PatientId("", self.value))


@dataclass
class Ownership:
    """The real images, in any project, that are one person's or may be."""

    patient: PatientId | None  # None if their images came with no id
    certain: set[UUID]
    in_conflict: set[UUID]


def ids_in(sources: Iterable[SourceOut]) -> set[PatientId]:
    ids = {PatientId.of(source) for source in sources if source.patient_id}
    with_issuer = {each.value for each in ids if each.issuer}
    return {each for each in ids if each.issuer or each.value not in with_issuer}


def reidentify(db: Session, keys: Keys, image: Image, *, by: User) -> list[IdentifiedSource]:
    require_reidentification(by)
    record(db, by, "image.reidentify", project_id=image.project_id, subject=image.id)
    sources = open_sources(db, keys, [image.id])[image.id]
    in_conflict = len(ids_in(sources)) > 1
    return [
        IdentifiedSource(**vars(source), conflict=True if in_conflict and source.patient_id else None)
        for source in sources
    ]


def settle_patient(db: Session, keys: Keys, image: Image, right: RightPatient, *, by: User) -> None:
    """Reject the image's other ids. They stay rejected if the same wrong file or table comes again."""
    require_reidentification(by)
    lock_project(db, image.project_id)
    patient = PatientId.of(right)
    standing = select(SourceLink).where(SourceLink.image_id == image.id, ~SourceLink.rejected)
    sources = {link: unseal(keys, link.sealed) for link in db.scalars(standing)}
    if patient not in ids_in(sources.values()):
        raise Conflict("The image does not have that id, or someone has ruled it out. Re-identify it again.")
    for link, source in sources.items():
        link.rejected = bool(source.patient_id) and not patient.is_named_by(source)
    record(db, by, "image.settle_patient", project_id=image.project_id, subject=image.id)


def images_of_id(db: Session, keys: Keys, patient_id: str, issuer: str | None) -> Ownership:
    """Every link is opened, since the id may have arrived under an issuer that the asker does not know of."""
    sources = defaultdict(list)
    wanted = fold(patient_id)
    links = select(SourceLink.image_id, SourceLink.sealed).where(~SourceLink.rejected)
    for image_id, sealed in db.execute(links.execution_options(yield_per=5000)):
        if PatientId.of(source := unseal(keys, sealed)).value == wanted:
            sources[image_id].append(source)

    images_of = defaultdict(set)
    for image_id, named in sources.items():
        for patient in ids_in(named):
            if issuer is None or patient.issuer == fold(issuer):
                images_of[patient].add(image_id)
    if not images_of:
        raise NotFound("No image has that patient id. If theirs came without one, name one of the images.")
    if len(images_of) > 1:
        issuers = ", ".join(repr(patient.issuer) for patient in sorted(images_of))
        raise Conflict(
            f"That id has come from several issuers, and so may be several people: {issuers}. Name one."
        )
    [(patient, image_ids)] = images_of.items()
    return _classify(patient, _related(db, keys, image_ids))


def images_of_same_person(db: Session, keys: Keys, image_id: UUID) -> Ownership:
    """A generated image stands for the one that it was made from."""
    image = db.get(Image, image_id)
    if image is None or image.is_erased:
        raise NotFound(f"There is no image {image_id}, or its patient is already erased.")
    image_id = db.scalar(select(Provenance.source_id).where(Provenance.image_id == image_id)) or image_id
    related = _related(db, keys, {image_id})
    ids = related[image_id].ids or related[image_id].study_ids
    if len(ids) > 1:
        raise Conflict(
            "That image came with several patient ids, so it does not say whom to erase. Give the id instead."
        )
    if not ids:
        return _classify(None, related)
    [patient] = ids
    return images_of_id(db, keys, patient.value, patient.issuer)


@dataclass(frozen=True)
class _Claims:
    ids: set[PatientId]  # of the image, and of its copies in other projects
    study_ids: set[PatientId]


def _related(db: Session, keys: Keys, image_ids: Collection[UUID]) -> dict[UUID, _Claims]:
    """These images, the rest of their studies, and the copies of all those in other projects."""
    projects = db.scalars(select(Project.id)).all()
    # A CT series that proved to be a copy keeps its ids, while the volume that it copies has the voxels.
    copied = aliased(Image)
    images = (
        select(
            Image.id,
            func.coalesce(copied.pixel_digest, Image.pixel_digest).label("pixel_digest"),
            Image.study_uid,
        )
        .outerjoin(Series, Series.image_id == Image.id)
        .outerjoin(copied, copied.id == Series.copy_of)
    )

    def having(column: InstrumentedAttribute[Any], values: Iterable[Any]) -> list[Row[UUID, bytes, str]]:
        ours = images.where(Image.project_id.in_(projects))
        return [row for chunk in chunks(set(values)) for row in db.execute(ours.where(column.in_(chunk)))]

    rows = having(Image.id, image_ids)
    rows = having(Image.study_uid, (row.study_uid for row in rows))
    pixels = {row.pixel_digest for row in rows}
    rows = having(Image.pixel_digest, pixels) + having(copied.pixel_digest, pixels)

    sources = open_sources(db, keys, [row.id for row in rows])
    by_pixels: dict[bytes, list[SourceOut]] = defaultdict(list)
    for row in rows:
        by_pixels[row.pixel_digest] += sources[row.id]
    by_study: dict[str, list[SourceOut]] = defaultdict(list)
    for row in rows:
        by_study[row.study_uid] += by_pixels[row.pixel_digest]
    study_ids = {study: ids_in(each) for study, each in by_study.items()}
    return {row.id: _Claims(ids_in(by_pixels[row.pixel_digest]), study_ids[row.study_uid]) for row in rows}


def _classify(patient: PatientId | None, related: dict[UUID, _Claims]) -> Ownership:
    """An image with no id of its own goes by its study's."""
    found = Ownership(patient, set(), set())
    for image_id, claims in related.items():
        ids = claims.ids or claims.study_ids
        if ids <= {patient}:
            found.certain.add(image_id)
        elif patient is None or any(each.value == patient.value for each in ids):
            found.in_conflict.add(image_id)
    return found
