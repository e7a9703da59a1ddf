"""The one way in for generated images. Objects are stored first, and rows follow in the job's last transaction."""

from collections.abc import Sequence
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from radloop.imaging.dicom import write_dicom
from radloop.imaging.radiograph.decode import DICOM, pixel_digest
from radloop.imaging.radiograph.picture import Picture
from radloop.platform.database.engine import chunks
from radloop.platform.objects.store import ObjectStore
from radloop.rules.images import storage
from radloop.rules.queue.batches import requeue
from radloop.rules.synthetic.marking import synthetic_dataset
from radloop.schemas.images import ImageStatus, ReviewAction
from radloop.schemas.synthetic import GeneratorState
from radloop.tables.images import Image, Trash
from radloop.tables.labels import Label
from radloop.tables.projects import Project
from radloop.tables.queue import Lease
from radloop.tables.synthetic import Generator, Provenance
from radloop.workflows.curation.status import move_images

# Unread ones that a project keeps. It is more than the largest round, which is 150 for each of 14 classes.
BUFFER = 2500
Arrival = tuple[Image, Provenance]


def store(
    objects: ObjectStore,
    project: Project,
    pixels: NDArray[np.uint8],
    provenance: Provenance,
    *,
    screened: bool,
) -> Arrival:
    dataset = synthetic_dataset(pixels, screened=screened)
    image = Image(
        id=uuid4(),
        project_id=project.id,
        pixel_digest=pixel_digest(pixels, inverted=False),
        storage_id=storage.save(objects, write_dicom(dataset), Picture.from_samples(pixels)),
        media_type=DICOM,
        width=dataset.Columns,
        height=dataset.Rows,
        modality=dataset.Modality,
        synthetic=True,
        patient_pseudonym=dataset.PatientID,
        study_uid=str(dataset.StudyInstanceUID),
        series_uid=str(dataset.SeriesInstanceUID),
        sop_uid=str(dataset.SOPInstanceUID),
        sop_class_uid=str(dataset.SOPClassUID),
        status=ImageStatus.READY,
    )
    provenance.image_id = image.id
    return image, provenance


def admit(db: Session, project: Project, arrivals: Sequence[Arrival], round_id: int) -> list[UUID]:
    """Record them and queue the best. `project` is locked. One that is already there is returned as it was."""
    known: dict[bytes, UUID] = {}
    for chunk in chunks(image.pixel_digest for image, _ in arrivals):
        twins = select(Image.pixel_digest, Image.id).where(Image.project_id == project.id)
        known |= dict(db.execute(twins.where(Image.pixel_digest.in_(chunk))).all())
    admitted = []
    added = []
    for image, provenance in arrivals:
        source = db.get_one(Image, provenance.source_id)
        generator = db.get_one(Generator, provenance.generator_id)
        # Someone may have found a name on the source while this was being made.
        usable = source.status is ImageStatus.READY and generator.state is not GeneratorState.WITHDRAWN
        if usable and image.pixel_digest not in known:
            image.patient_id = source.patient_id
            provenance.round = round_id
            known[image.pixel_digest] = image.id
            added.append((image, provenance))
        else:
            db.add(Trash(storage_id=image.storage_id))
        if usable:
            admitted.append(known[image.pixel_digest])
    for rows in zip(*added, strict=True):  # images, and then what refers to them
        db.add_all(rows)
        db.flush()
    _trim(db, project)
    project.note_change()
    requeue(db, project)
    return admitted


def _trim(db: Session, project: Project) -> None:
    untouched = (~exists().where(Label.image_id == Image.id), ~exists().where(Lease.image_id == Image.id))
    waiting = select(Image.id).join(Provenance, Provenance.image_id == Image.id)
    waiting = waiting.where(Image.project_id == project.id, Image.status == ImageStatus.READY, *untouched)
    surplus = waiting.order_by(Provenance.round.desc(), Provenance.informativeness.desc()).offset(BUFFER)
    move_images(
        db, project, db.scalars(surplus).all(), ReviewAction.DISCARD, "Newer synthetic images took its place."
    )
