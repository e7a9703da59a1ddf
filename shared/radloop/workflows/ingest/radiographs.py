"""The way in for radiographs: decode, de-identify, store, record. A verdict is given only after the commit."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from uuid import UUID, uuid4

import numpy as np
from pydicom.uid import SecondaryCaptureImageStorage
from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.imaging.ct.nifti import NIFTI
from radloop.imaging.radiograph.decode import (
    Decoded,
    SourceIds,
    check_is_radiograph,
    decode,
    header_text,
    hold_reason,
)
from radloop.imaging.retention import fields_of
from radloop.inputs.errors import NotAnImage, Unreadable
from radloop.inputs.limits import MOST_MASK_VALUES
from radloop.inputs.names import named_like_a_mask
from radloop.inputs.patient_ids import patient_in_path, real_patient_id
from radloop.rules.audit import record
from radloop.rules.images import storage
from radloop.rules.images.fields import Fields, set_fields
from radloop.rules.images.sources import remember_names, remember_sources
from radloop.rules.images.trash import forget_pixels
from radloop.rules.images.uploads import Upload, refusal, unpack
from radloop.rules.patients.identity import identify, keys_in
from radloop.rules.patients.splits import give_split
from radloop.rules.projects.lock import lock_project
from radloop.rules.queue.batches import drop_waiting_tasks
from radloop.schemas.images import FileResult, ImageStatus, ReviewAction, SourceOut, Verdict
from radloop.schemas.patients import Split
from radloop.tables.images import Image
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.curation.repair import is_whole, mark_damaged, rebuild
from radloop.workflows.curation.status import move_images

# Shared by all requests, which bounds how many decoded images are in memory at once.
decoders = ThreadPoolExecutor(min(8, 2 * (os.cpu_count() or 1)), thread_name_prefix="decode")
_FILES_PER_COMMIT = 32
_BYTES_PER_COMMIT = 256 * 2**20


@dataclass
class Arrival:
    upload: Upload
    source: SourceIds
    row: Image
    stored: bool
    # The storage id of the same image in the project, if its file there is lost or damaged.
    repairs: UUID | None = None
    fields: Fields = field(default_factory=dict)


def ingest_radiographs(
    backend: Backend, project: Project, uploads: Iterable[Upload], *, by: User | None
) -> list[FileResult]:
    results: list[FileResult] = []
    for group in groups(unpack(uploads)):
        prepared = list(decoders.map(lambda item: _prepare(backend, project, item), group))
        for item, result in zip(group, commit(backend, project, prepared, by), strict=True):
            while result is None:  # its SOP Instance UID belongs to other pixels
                [result] = commit(backend, project, [_prepare(backend, project, item, own_uid=True)], by)
            results.append(result)
    return results


def groups(items: Iterator[Upload | FileResult]) -> Iterator[list[Upload | FileResult]]:
    group: list[Upload | FileResult] = []
    for item in items:
        group.append(item)
        size = sum(len(each.data) for each in group if isinstance(each, Upload))
        if len(group) >= _FILES_PER_COMMIT or size >= _BYTES_PER_COMMIT:
            yield group
            group = []
    if group:
        yield group


def _prepare(
    backend: Backend, project: Project, upload: Upload | FileResult, *, own_uid: bool = False
) -> Arrival | FileResult:
    if isinstance(upload, FileResult):
        return upload
    try:
        decoded = decode(upload.name, upload.data, backend.keys, project.settings.keep_from_dicom)
        check_is_radiograph(decoded.header)
        if named_like_a_mask(upload.name) and len(np.unique(decoded.picture.levels)) <= MOST_MASK_VALUES:
            raise NotAnImage("It has only a few values, so it is a mask. Import masks with `radloop masks`.")
        if own_uid:
            decoded.header.SOPInstanceUID = f"2.25.{uuid4().int}"
        row = _new_row(project, decoded)
        twin = duplicate_of(backend, row)
        repairs = needing_repair(backend, twin)
        if stored := bool(repairs or not twin):
            row.storage_id = storage.save(backend.objects, decoded.file(), decoded.picture)
    except Unreadable as error:
        return refusal(upload.name, error)
    fields = fields_of(decoded.header, project.settings.keep_from_dicom)
    return Arrival(upload, decoded.source, row, stored, repairs, fields)


def duplicate_of(backend: Backend, row: Image) -> Image | None:
    with backend.database.read() as db:
        return _twin(db, row)


def needing_repair(backend: Backend, twin: Image | None) -> UUID | None:
    return twin.storage_id if twin and (twin.damaged or not is_whole(backend, twin)) else None


def _new_row(project: Project, decoded: Decoded) -> Image:
    height, width = decoded.values.shape[:2]
    header = decoded.header
    held = hold_reason(decoded.header)
    return Image(
        id=uuid4(),
        project_id=project.id,
        pixel_digest=decoded.digest,
        media_type=decoded.media_type,
        width=width,
        height=height,
        spacing=decoded.spacing,
        modality=header_text(header, "Modality"),
        view=header_text(header, "ViewPosition"),
        body_part=header_text(header, "BodyPartExamined"),
        synthetic=header_text(header, "SyntheticData") == "YES",
        drawn_on=decoded.picture.is_drawn_on,
        patient_pseudonym=str(header.PatientID),
        study_uid=str(header.StudyInstanceUID),
        series_uid=str(header.SeriesInstanceUID),
        sop_uid=str(header.SOPInstanceUID),
        sop_class_uid=str(header.get("SOPClassUID", SecondaryCaptureImageStorage)),
        status=ImageStatus.HELD if held else ImageStatus.READY,
        status_reason=held,
    )


def commit(
    backend: Backend, project: Project, prepared: list[Arrival | FileResult], by: User | None
) -> list[FileResult | None]:
    results: list[FileResult | None] = []
    names: list[tuple[UUID, str]] = []
    sources: list[tuple[UUID, SourceOut]] = []
    fields: dict[UUID, Fields] = {}
    unused: list[UUID] = []
    repaired: list[Image] = []
    with backend.database.write() as db:
        project = lock_project(db, project.id)
        for arrival in prepared:
            if isinstance(arrival, FileResult):
                results.append(arrival)
                continue
            result = record_image(db, backend, project, arrival)
            results.append(result)
            if result and (twin := _repair(db, project, arrival)):
                result.reason = f"{result.reason} Its stored file was damaged, and is now repaired."
                repaired.append(twin)
            elif arrival.stored and (result is None or result.status is Verdict.DUPLICATE):
                unused.append(arrival.row.storage_id)
            if result and (image_id := result.image_id):
                upload = arrival.upload
                names += [(image_id, upload.name), (image_id, arrival.source.sop_uid)]
                fields[image_id] = arrival.fields
                ids = {key: value for key, value in asdict(arrival.source).items() if value}
                sources.append((image_id, SourceOut(file=upload.name or None, **ids)))
                if named := real_patient_id(upload.patient):
                    sources.append((image_id, SourceOut(patient_id=named)))
        db.flush()
        remember_names(db, backend.keys, project.id, names)
        remember_sources(db, backend.keys, sources)
        set_fields(db, project.id, fields, replace=False)
        if added := sum(r is not None and r.status in (Verdict.ACCEPTED, Verdict.HELD) for r in results):
            project.note_change()
            record(db, by, "images.import", project_id=project.id, images=added)
    for storage_id in unused:
        storage.remove(backend.objects, storage_id)
    for image in repaired:
        rebuild(backend, image)  # with its mask, if it has one
    return results


def _repair(db: Session, project: Project, arrival: Arrival) -> Image | None:
    """Give the image that has lost its file this arrival's."""
    row = arrival.row
    twin = _twin(db, row) if arrival.repairs else None
    if (
        twin is None or twin.storage_id != arrival.repairs or twin.synthetic != row.synthetic
    ):  # its mark must stay
        return None
    forget_pixels(db, [(twin.id, twin.storage_id)])
    twin.storage_id = row.storage_id
    if twin.media_type != NIFTI:
        # The row must go on describing the file, which may have come with another header.
        for column in (
            "media_type",
            "patient_pseudonym",
            "study_uid",
            "series_uid",
            "sop_class_uid",
            "drawn_on",
        ):
            setattr(twin, column, getattr(row, column))
        if not db.scalar(
            select(Image.id).where(Image.project_id == project.id, Image.sop_uid == row.sop_uid)
        ):
            twin.sop_uid = row.sop_uid
    if twin.blacked_out:
        twin.blacked_out = False
        reason = "It was repaired from its original, so what was blacked out is visible again."
        move_images(db, project, [twin.id], ReviewAction.HOLD, reason)
    mark_damaged(db, project, twin, False)
    return twin


def record_image(db: Session, backend: Backend, project: Project, arrival: Arrival) -> FileResult | None:
    row = arrival.row
    name = arrival.upload.name
    named, digests = patient_keys(backend, arrival)
    if twin := _twin(db, row):
        reason = "The same pixels are already in the project."
        if twin.status is not ImageStatus.READY:
            reason += f" That image is {twin.status}."
        if digests and not twin.synthetic:
            _, retired = identify(db, project.id, digests, named=named, also=[twin.patient_id])
            reason += _retirement(retired)
        reason += join_cohort(db, twin, arrival.upload.cohort)
        return FileResult(file=name, status=Verdict.DUPLICATE, image_id=twin.id, reason=reason)
    if db.scalar(select(Image.id).where(Image.project_id == project.id, Image.sop_uid == row.sop_uid)):
        return None
    retired = []
    if row.synthetic:  # never an evaluation image, whichever patient it names
        patient = Patient(project_id=project.id, named=False, split=Split.TRAIN, split_fixed=True)
        db.add(patient)
        db.flush()
    else:
        patient, retired = identify(db, project.id, digests, named=named)
    row.patient_id = patient.id
    db.add(row)
    verdict = Verdict.HELD if row.status is ImageStatus.HELD else Verdict.ACCEPTED
    reason = (
        (row.status_reason or "") + _retirement(retired) + join_cohort(db, row, arrival.upload.cohort)
    ).strip()
    return FileResult(file=name, status=verdict, image_id=row.id, reason=reason or None)


def patient_keys(backend: Backend, arrival: Arrival) -> tuple[bool, list[bytes]]:
    """Whether the patient is named, and the keys that they go by. One study is one patient."""
    given = real_patient_id(arrival.upload.patient)
    own = SourceOut(file=None if given else arrival.upload.name, **asdict(arrival.source))
    digests = keys_in(backend.keys, own) + ([backend.keys.patient(given)] if given else [])
    return bool(given or own.patient_id or patient_in_path(own.file or "")), digests


def join_cohort(db: Session, image: Image, cohort: str | None) -> str:
    """Returns a warning, if its patient has been used."""
    if not cohort or image.synthetic:
        return ""
    image.cohort = cohort
    patient = db.get_one(Patient, image.patient_id)
    split = patient.split
    if not give_split(patient, [Split.EXTERNAL]):
        return ""
    drop_waiting_tasks(db, select(Image.id).where(Image.patient_id == patient.id))
    return f" Its patient has been used in {split}, so earlier models may know them." * patient.split_fixed


def _twin(db: Session, row: Image) -> Image | None:
    return db.scalar(
        select(Image).where(Image.project_id == row.project_id, Image.pixel_digest == row.pixel_digest)
    )


def _retirement(retired: list[UUID]) -> str:
    return f" It joins patients across splits; evaluation images retired: {len(retired)}." if retired else ""
