"""The way in for CT. A NIfTI file is an image at once; a DICOM slice is stored, and joins a series that waits."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import PurePosixPath
from uuid import UUID, uuid4

from pydicom.uid import CTImageStorage
from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Conflict, Damaged, NotFound
from radloop.imaging.ct.files import decode_ct
from radloop.imaging.ct.instances import Instance, first_depth, same_grid
from radloop.imaging.ct.memory import one_volume
from radloop.imaging.ct.nifti import NIFTI
from radloop.imaging.ct.stacking import is_even
from radloop.imaging.ct.volume import Volume
from radloop.imaging.dicom import frame_count, read_dicom, write_dicom
from radloop.imaging.radiograph.decode import SourceIds, header_text, hold_reason
from radloop.imaging.retention import fields_of
from radloop.inputs.errors import Unreadable
from radloop.inputs.patient_ids import real_patient_id
from radloop.platform.objects.reading import read_object
from radloop.rules.audit import record
from radloop.rules.images import storage
from radloop.rules.images.fields import set_fields
from radloop.rules.images.sources import remember_names, remember_sources
from radloop.rules.images.uploads import Upload, refusal, unpack
from radloop.rules.images.volume_storage import save_volume, volume_columns
from radloop.rules.patients.identity import identify
from radloop.rules.projects.lock import lock_project
from radloop.rules.queue.batches import drop_unservable_tasks
from radloop.schemas.images import DELETED, FileResult, ImageStatus, SourceOut, Verdict
from radloop.tables.base import utcnow
from radloop.tables.images import Image, Trash
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.tables.volumes import Series, Slice
from radloop.workflows.curation.repair import rebuild
from radloop.workflows.ingest.assembly import assemble
from radloop.workflows.ingest.radiographs import (
    Arrival,
    commit,
    decoders,
    duplicate_of,
    groups,
    join_cohort,
    needing_repair,
    patient_keys,
    record_image,
)

_WAITING = "Its slices are still arriving."
# A series with gaps is surely incomplete, or odd, and is given this many times as long.
_PATIENCE_WITH_GAPS = 10
_FOLDERS_THAT_NAME_IT = 3


@dataclass
class _Stored:
    upload: Upload
    instance: Instance
    storage_id: UUID


def ingest_volumes(
    backend: Backend, project: Project, uploads: Iterable[Upload], *, by: User | None
) -> list[FileResult]:
    results: list[FileResult] = []
    for group in groups(unpack(uploads)):
        prepared = list(decoders.map(lambda item: _prepare(backend, project, item), group))
        slices = [each for each in prepared if isinstance(each, _Stored)]
        whole = [each for each in prepared if isinstance(each, Arrival)]
        of_slices = iter(_commit_slices(backend, project, slices, by) if slices else ())
        of_whole = iter(commit(backend, project, list(whole), by) if whole else ())
        for each in prepared:
            result = (
                each
                if isinstance(each, FileResult)
                else next(of_whole if isinstance(each, Arrival) else of_slices)
            )
            assert result is not None  # a NIfTI volume's UID comes from its voxels, so nothing else has it
            if isinstance(each, _Stored) and each.instance.is_whole:
                result = _assembled(backend, result)
            results.append(result)
    return results


def _prepare(
    backend: Backend, project: Project, upload: Upload | FileResult
) -> _Stored | Arrival | FileResult:
    if isinstance(upload, FileResult):
        return upload
    try:
        with one_volume(upload.data):
            found = decode_ct(upload.name, upload.data, backend.keys, project.settings.keep_from_dicom)
            if isinstance(found, Volume):
                row = _volume_row(backend, project, found)
                twin = duplicate_of(backend, row)
                return Arrival(upload, SourceIds(), row, stored=True, repairs=needing_repair(backend, twin))
    except Unreadable as error:
        return refusal(upload.name, error)
    stored = _Stored(upload, found, uuid4())
    backend.objects.put(storage.file_key(stored.storage_id), write_dicom(found.header))
    return stored


def _volume_row(backend: Backend, project: Project, volume: Volume) -> Image:
    columns = volume_columns(volume)
    name = columns["pixel_digest"].hex()
    uids = {level: backend.keys.uid(f"{level} {name}") for level in ("study_uid", "series_uid", "sop_uid")}
    return Image(
        id=uuid4(),
        project_id=project.id,
        storage_id=save_volume(backend.objects, volume),
        media_type=NIFTI,
        modality="CT",
        patient_pseudonym=backend.keys.digest("study", name).hex(),
        sop_class_uid=CTImageStorage,
        status=ImageStatus.READY,
        status_reason=volume.note,
        **columns,
        **uids,
    )


def _commit_slices(
    backend: Backend, project: Project, slices: list[_Stored], by: User | None
) -> list[FileResult]:
    results = []
    grown = set()
    known: list[tuple[Slice, _Stored]] = []
    with backend.database.write() as db:
        project = lock_project(db, project.id)
        for each in slices:
            series = _series(db, backend, project, each)
            result = _join(db, backend, series, each)
            if result.status is Verdict.DUPLICATE:
                db.add(Trash(storage_id=each.storage_id))
                if old := db.get(Slice, (series.image_id, each.instance.digest)):
                    known.append((old, each))
            else:
                grown.add(series)
            _remember(db, backend, project, series.copy_of or series.image_id, each)
            results.append(result)
        for series in grown:
            depths = db.scalars(select(Slice.depth).where(Slice.image_id == series.image_id)).all()
            patience = backend.settings.series_quiet_seconds * (1 if is_even(depths) else _PATIENCE_WITH_GAPS)
            series.due_at = utcnow() + timedelta(seconds=patience)
        if grown:
            db.flush()
            drop_unservable_tasks(db, project)
            added = sum(result.status is not Verdict.DUPLICATE for result in results)
            record(db, by, "images.import", project_id=project.id, slices=added)
    _repair_slices(backend, project, known)
    return results


def _repair_slices(backend: Backend, project: Project, known: list[tuple[Slice, _Stored]]) -> None:
    """Put back those that were lost or damaged, and then their volumes."""
    lost = [(old, new) for old, new in known if not _is_stored_whole(backend, old, new.instance)]
    if not lost:
        return
    for old, new in lost:
        new.instance.header.SOPInstanceUID = old.sop_uid
        backend.objects.put(storage.file_key(old.storage_id), write_dicom(new.instance.header))
    with backend.database.write() as db:
        lock_project(db, project.id)
        images = {old.image_id: db.get_one(Image, old.image_id) for old, _ in lost}
        for old, _ in lost:
            if images[old.image_id].status in DELETED:  # meanwhile
                db.merge(Trash(storage_id=old.storage_id))
            elif images[old.image_id].status is ImageStatus.UNUSABLE:
                db.get_one(Series, old.image_id).due_at = utcnow()
    for image in images.values():
        if image.damaged:
            with suppress(NotFound, Conflict):  # other slices are still to come
                rebuild(backend, image)


def _is_stored_whole(backend: Backend, stored: Slice, instance: Instance) -> bool:
    try:
        pixels = read_object(
            backend.objects, storage.file_key(stored.storage_id), lambda data: read_dicom(data).PixelData
        )
    except Damaged:
        return False
    return bool(pixels == instance.header.PixelData)


def _series(db: Session, backend: Backend, project: Project, stored: _Stored) -> Series:
    instance = stored.instance
    header = stored.instance.header
    for series in db.scalars(
        select(Series).where(Series.project_id == project.id, Series.key == instance.series)
    ):
        if same_grid(series.grid, instance.grid):
            return series
    image = Image(
        id=uuid4(),
        project_id=project.id,
        # Stand-ins, until it is assembled.
        pixel_digest=uuid4().bytes,
        storage_id=uuid4(),
        media_type=NIFTI,
        width=header.Columns,
        height=header.Rows,
        modality="CT",
        body_part=header_text(header, "BodyPartExamined"),
        synthetic=header_text(header, "SyntheticData") == "YES",
        patient_pseudonym=str(header.PatientID),
        study_uid=str(header.StudyInstanceUID),
        series_uid=str(header.SeriesInstanceUID),
        sop_uid=f"2.25.{uuid4().int}",
        sop_class_uid=str(header.SOPClassUID),
        status=ImageStatus.ARRIVING,
        status_reason=_WAITING,
    )
    record_image(db, backend, project, Arrival(stored.upload, instance.source, image, stored=False))
    db.flush()
    series = Series(
        image_id=image.id,
        project_id=project.id,
        key=instance.series,
        grid=instance.grid,
        next_status=ImageStatus.READY,
    )
    db.add(series)
    db.flush()
    return series


def _join(db: Session, backend: Backend, series: Series, stored: _Stored) -> FileResult:
    instance = stored.instance
    header = stored.instance.header
    image = db.get_one(Image, series.image_id)
    result = FileResult(file=stored.upload.name, status=Verdict.DUPLICATE, image_id=image.id)
    if real_patient_id(stored.upload.patient) and not image.synthetic:
        named, digests = patient_keys(backend, Arrival(stored.upload, instance.source, image, stored=False))
        identify(db, image.project_id, digests, named=named, also=[image.patient_id])
    if image.status in DELETED:
        return result.model_copy(update={"reason": "Its volume was discarded."})
    join_cohort(db, image, stored.upload.cohort)
    if db.get(Slice, (image.id, instance.digest)):
        return result.model_copy(
            update={"image_id": series.copy_of or image.id, "reason": "The volume already has this slice."}
        )
    if db.scalar(
        select(Slice.sop_uid).where(Slice.image_id == image.id, Slice.sop_uid == header.SOPInstanceUID)
    ):
        header.SOPInstanceUID = f"2.25.{uuid4().int}"  # it belongs to other pixels
        backend.objects.put(storage.file_key(stored.storage_id), write_dicom(header))
    db.add(
        Slice(
            image_id=image.id,
            digest=instance.digest,
            sop_uid=str(header.SOPInstanceUID),
            storage_id=stored.storage_id,
            frames=frame_count(header),
            depth=first_depth(instance),
        )
    )
    if image.status not in (ImageStatus.ARRIVING, ImageStatus.UNUSABLE):
        series.next_status = image.status
        series.next_reason = image.status_reason
    image.status = ImageStatus.ARRIVING
    image.status_reason = _WAITING
    series.copy_of = None
    if reason := hold_reason(header):
        if series.next_status is not ImageStatus.HELD:
            image.excluded_before_hold = (
                series.next_reason if series.next_status is ImageStatus.EXCLUDED else None
            )
        series.next_status = ImageStatus.HELD
        series.next_reason = reason
    db.flush()
    return result.model_copy(
        update={"status": Verdict.HELD if reason else Verdict.ACCEPTED, "reason": reason}
    )


def _remember(db: Session, backend: Backend, project: Project, image_id: UUID, stored: _Stored) -> None:
    """A table may name a volume by a slice, by a folder or zip above it, or by its series' UID."""
    name = stored.upload.name
    source = stored.instance.source
    folders = [str(each) for each in PurePosixPath(name.replace("\\", "/")).parents][:-1]
    names = [name, source.sop_uid, source.series_uid]
    for folder in folders[:_FOLDERS_THAT_NAME_IT]:
        names += [folder, folder.removesuffix(".zip")]
    remember_names(db, backend.keys, project.id, [(image_id, each) for each in set(names)])
    fields = fields_of(stored.instance.header, project.settings.keep_from_dicom)
    set_fields(db, project.id, {image_id: fields}, replace=False)
    if not stored.instance.is_whole:  # one link for the series, and not one for each slice
        name = folders[0] if folders else ""
        source = replace(source, sop_uid="")
    sources = [SourceOut(file=name or None, **{key: value for key, value in asdict(source).items() if value})]
    if named := real_patient_id(stored.upload.patient):
        sources.append(SourceOut(patient_id=named))
    remember_sources(db, backend.keys, [(image_id, each) for each in sources])


def _assembled(backend: Backend, result: FileResult) -> FileResult:
    """A file that holds a whole volume need not wait, so its verdict can be the volume's."""
    assert result.image_id
    image, twin = assemble(backend, result.image_id)
    if twin:
        return result.model_copy(
            update={"status": Verdict.DUPLICATE, "image_id": twin, "reason": image.status_reason}
        )
    if image.status is ImageStatus.UNUSABLE:
        return FileResult(file=result.file, status=Verdict.REJECTED, reason=image.status_reason)
    return result.model_copy(update={"reason": result.reason or image.status_reason})
