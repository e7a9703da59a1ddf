"""Importing lung masks. Within one import, the masks of an image are parts that add up."""

import re
from dataclasses import dataclass, field
from uuid import UUID

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Conflict, Damaged
from radloop.imaging.ct.masks import mask_file, read_volume_mask
from radloop.imaging.ct.memory import one_volume
from radloop.imaging.ct.nifti import NIFTI, read_nifti
from radloop.imaging.radiograph.decode import decode
from radloop.imaging.radiograph.masks import binary_mask
from radloop.imaging.radiograph.picture import decode_png, encode_png
from radloop.inputs import formats
from radloop.inputs.errors import Unreadable
from radloop.inputs.names import Miss, image_name
from radloop.platform.database.engine import insert_new
from radloop.rules.audit import record as audit
from radloop.rules.images import storage
from radloop.rules.images.sources import find_images
from radloop.rules.images.uploads import Upload, refusal, unpack
from radloop.rules.imports.history import get_import, heartbeat, step, turn
from radloop.rules.imports.values import MASK
from radloop.schemas.images import DELETED, FileResult, ImageStatus, Verdict
from radloop.schemas.imports import ImportKind, ImportState, MasksResult
from radloop.tables.images import Image
from radloop.tables.imports import STANDING, Import, ImportEntry
from radloop.tables.masks import Mask
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.curation.repair import repairing
from radloop.workflows.importing.mask_storage import replace_mask

_PART_FOLDER = re.compile(r"(?<![^/\\])[^/\\]*(left|right|lobe|mask)[^/\\]*[/\\]", re.IGNORECASE)
_WITHOUT_PIXELS = (*DELETED, ImageStatus.ARRIVING, ImageStatus.UNUSABLE)


def import_masks(
    backend: Backend,
    project: Project,
    uploads: list[Upload],
    *,
    dry_run: bool,
    import_id: int | None,
    by: User,
) -> MasksResult:
    """`import_id` goes on with an import that takes several requests."""
    if dry_run:
        return _Batch(backend, None).run(project, uploads)

    def begin(db: Session) -> Import:
        if import_id is None:
            db.add(
                new := Import(
                    project_id=project.id, kind=ImportKind.MASKS, state=ImportState.APPLYING, user_id=by.id
                )
            )
            return new
        record = get_import(db, project.id, import_id)
        later = select(Import.id).where(
            Import.project_id == project.id, Import.kind == ImportKind.MASKS, Import.id > import_id
        )
        if (
            (record.kind, record.user_id) != (ImportKind.MASKS, by.id)
            or record.state not in STANDING
            or db.scalar(later.limit(1))
        ):
            raise Conflict(
                "Only your own import of masks can be added to, until it is undone or another one follows."
            )
        record.state = ImportState.APPLYING
        return record

    with turn(backend.database, project.id, begin) as record:
        result = _Batch(backend, record).run(project, uploads)
        with step(backend.database, record) as (db, _):
            finished = db.get_one(Import, record.id)
            finished.state = ImportState.APPLIED
            finished.counts = {
                "imported": db.scalar(select(func.count()).where(ImportEntry.import_id == record.id))
            }
            accepted = sum(each.status is Verdict.ACCEPTED for each in result.results)
            audit(db, by, "masks.import", project_id=project.id, subject=record.id, masks=accepted)
    return result


def restore_mask(backend: Backend, image_id: UUID, file: bytes | None) -> None:
    with backend.database.read() as db:
        image = db.get_one(Image, image_id)
    if image.status not in _WITHOUT_PIXELS:
        replace_mask(backend, image, file)


@dataclass
class _Batch:
    backend: Backend
    record: Import | None  # None in a dry run
    overwritten: set[UUID] = field(default_factory=set)
    # In a dry run, what would have been stored so far.
    pending: dict[UUID, bytes] = field(default_factory=dict)

    def run(self, project: Project, uploads: list[Upload]) -> MasksResult:
        names = {item.name for item in unpack(uploads) if isinstance(item, Upload)}
        matches = self._match(project, names)
        results = []
        for item in unpack(uploads):
            try:
                results.append(self._import(item, matches[item.name]) if isinstance(item, Upload) else item)
            except (Damaged, Unreadable) as error:
                assert isinstance(item, Upload)
                results.append(
                    refusal(item.name, error if isinstance(error, Unreadable) else Unreadable(str(error)))
                )
        return MasksResult(
            results=results, import_id=self.record and self.record.id, overwritten=len(self.overwritten)
        )

    def _match(self, project: Project, names: set[str]) -> dict[str, UUID | Miss]:
        """The parts of a mask have one name, whether they lie in folders for each side or end in it."""
        plain = {name: image_name(_PART_FOLDER.sub("", name)) for name in names}
        with self.backend.database.read() as db:
            matches = find_images(db, self.backend.keys, project.id, plain.values())
        return {name: matches[plain[name]] for name in names}

    def _import(self, upload: Upload, match: UUID | Miss) -> FileResult:
        formats.recognise(upload.name, upload.data)
        if isinstance(match, Miss):
            raise Unreadable(match.value)
        with self.backend.database.read() as db:
            image = db.get_one(Image, match)
            stored = self.pending.get(match) or db.scalar(select(Mask.file).where(Mask.image_id == match))
            is_part = match in self.pending or bool(
                self.record and db.get(ImportEntry, (self.record.id, match))
            )
        if image.status in _WITHOUT_PIXELS:
            raise Unreadable(f"Its image is {image.status}. {image.status_reason or ''}".strip())
        file = self._file(image, upload, stored if is_part else None)
        if file != stored and stored and not is_part:
            self.overwritten.add(match)
        if self.record is None:
            self.pending[match] = file
        else:
            self._store(self.record, image, file, stored)
        verdict = Verdict.DUPLICATE if file == stored else Verdict.ACCEPTED
        return FileResult(file=upload.name, status=verdict, image_id=match)

    def _file(self, image: Image, upload: Upload, other_part: bytes | None) -> bytes:
        if image.media_type != NIFTI:
            samples = decode(upload.name, upload.data, self.backend.keys).values
            mask = binary_mask(samples, image.width, image.height)
            return encode_png(np.maximum(mask, decode_png(other_part)) if other_part else mask)
        with one_volume():
            volume = repairing(self.backend, image, storage.load_volume)
            inside = read_volume_mask(upload.name, upload.data, volume)
            return mask_file(volume, inside | (read_nifti(other_part).values > 0) if other_part else inside)

    def _store(self, record: Import, image: Image, file: bytes, stored: bytes | None) -> None:
        def note(db: Session) -> None:
            entry = {"import_id": record.id, "image_id": image.id, "said": {}, "before": {MASK: None}}
            insert_new(db, ImportEntry, [entry | {"mask_before": stored}])
            heartbeat(db, record)

        if file != stored:
            replace_mask(self.backend, image, file, before=note)
        else:
            with step(self.backend.database, record) as (db, _):
                note(db)
