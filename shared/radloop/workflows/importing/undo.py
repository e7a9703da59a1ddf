"""Undoing an import. What readers, uploads and later imports have said since stays."""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from sqlalchemy import delete, select, union, update
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Conflict
from radloop.platform.database.engine import chunks
from radloop.rules.audit import record as audit
from radloop.rules.imports.history import get_import, step, turn
from radloop.rules.imports.placements import Group, place, regroup
from radloop.rules.imports.values import MASK, Values, store_values
from radloop.rules.labels.derive import PlainRead, refresh_labels
from radloop.rules.labels.table_reads import add_table_reads
from radloop.rules.queue.batches import drop_unservable_tasks
from radloop.schemas.images import ImageStatus
from radloop.schemas.imports import ImportKind, ImportState, Undone
from radloop.tables.base import utcnow
from radloop.tables.images import Image, SourceLink
from radloop.tables.imports import STANDING, Import, ImportEntry, Placement
from radloop.tables.labels import Read
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.importing.masks import restore_mask

_PATIENTS_AT_ONCE = 200


def undo_import(backend: Backend, project_id: int, import_id: int, *, dry_run: bool, by: User) -> Undone:
    """Undoing it again finishes an undo that was interrupted."""
    if dry_run:
        with backend.database.snapshot() as db:
            record = _undoable(db, project_id, import_id)
            undone = _counts(db, record)
            for patient_ids in chunks(_patients(db, record), _PATIENTS_AT_ONCE):
                undone.splits_kept += _splits_kept(regroup(db, backend.keys, record, patient_ids))
        return undone

    def begin(db: Session) -> Import:
        record = _undoable(db, project_id, import_id)
        record.state = ImportState.UNDOING  # from here on its reads count nowhere
        return record

    with turn(backend.database, project_id, begin) as record:
        with backend.database.read() as db:
            undone = _counts(db, record)
            image_ids = _images(db, record)
        for chunk in chunks(image_ids, 1 if record.kind is ImportKind.MASKS else 500):
            if record.kind is ImportKind.MASKS:
                _undo_mask(backend, record, chunk[0])
            with step(backend.database, record) as (db, project):
                _undo_entries(db, project, record, chunk)
        with backend.database.read() as db:
            patients = _patients(db, record)
        for patient_ids in chunks(patients, _PATIENTS_AT_ONCE):
            with step(backend.database, record) as (db, _):
                if groups := regroup(db, backend.keys, record, patient_ids):
                    place(db, record, groups)
                    undone.splits_kept += _splits_kept(groups)
        with step(backend.database, record) as (db, project):
            _finish(db, project, record, by)
            audit(db, by, "import.undo", project_id=project_id, subject=import_id, **undone.model_dump())
    return undone


def _undoable(db: Session, project_id: int, import_id: int) -> Import:
    record = get_import(db, project_id, import_id)
    if record.state is ImportState.UNDONE:
        raise Conflict(f"{db.get_one(User, record.undone_by).name} has already undone this import.")
    return record


def _counts(db: Session, record: Import) -> Undone:
    labelled = db.scalars(select(Read.image_id).where(Read.import_id == record.id).distinct()).all()
    return Undone(images=len(_images(db, record)), labels=len(labelled), splits_kept=0)


def _images(db: Session, record: Import) -> Sequence[UUID]:
    """With those that have its reads from a copy, or only its patient id, as after an interruption."""
    links = select(SourceLink.image_id).join(Placement, Placement.image_id == SourceLink.image_id)
    return db.scalars(
        union(
            select(ImportEntry.image_id).where(ImportEntry.import_id == record.id),
            select(Read.image_id).where(Read.import_id == record.id),
            links.where(Placement.import_id == record.id, SourceLink.import_id == record.id),
        )
    ).all()


def _patients(db: Session, record: Import) -> Sequence[int]:
    placed = select(Image.patient_id).join(Placement, Placement.image_id == Image.id)
    return db.scalars(placed.where(Placement.import_id == record.id).distinct()).all()


def _splits_kept(groups: list[Group]) -> int:
    return sum(len(group.members) for group in groups if group.keeps_split)


def _later_entries(db: Session, record: Import, image_ids: list[UUID]) -> Sequence[ImportEntry]:
    """The earliest first."""
    later = select(ImportEntry).join(Import).where(Import.id > record.id, Import.state.in_(STANDING))
    return db.scalars(later.where(ImportEntry.image_id.in_(image_ids)).order_by(Import.id)).all()


def _undo_mask(backend: Backend, record: Import, image_id: UUID) -> None:
    with backend.database.read() as db:
        entry = db.get(ImportEntry, (record.id, image_id))
        is_replaced = any(MASK in each.before for each in _later_entries(db, record, [image_id]))
    if entry and not is_replaced:
        restore_mask(backend, image_id, entry.mask_before)


def _undo_entries(db: Session, project: Project, record: Import, image_ids: list[UUID]) -> None:
    ours = select(ImportEntry).where(ImportEntry.import_id == record.id, ImportEntry.image_id.in_(image_ids))
    entries = {entry.image_id: entry for entry in db.scalars(ours)}
    later = _later_entries(db, record, image_ids)
    restored: dict[UUID, Values] = {image_id: dict(entry.before) for image_id, entry in entries.items()}
    for entry in later:
        # A value that a later import has set stays. That import has now replaced what this one had.
        before = restored.get(entry.image_id, {})
        if handed_on := {key: before.pop(key) for key in entry.before if key in before}:
            entry.before = entry.before | handed_on
            entry.mask_before = entries[entry.image_id].mask_before
    store_values(db, project, restored)
    _undo_links(db, record, image_ids, later)
    refresh_labels(
        db,
        project,
        db.scalars(select(Image.id).where(Image.id.in_(image_ids), Image.status != ImageStatus.ERASED)).all(),
    )
    _repeat_later_reads(db, project, later)
    db.flush()
    db.execute(
        delete(ImportEntry).where(ImportEntry.import_id == record.id, ImportEntry.image_id.in_(image_ids))
    )


def _undo_links(db: Session, record: Import, image_ids: list[UUID], later: Sequence[ImportEntry]) -> None:
    """A patient id that a later import gave too is now that one's."""
    heirs = {digest: entry.import_id for entry in reversed(later) for digest in entry.said.get("links", ())}
    ours = (SourceLink.image_id.in_(image_ids), SourceLink.import_id == record.id)
    for link in db.scalars(select(SourceLink).where(*ours)).all() if heirs else ():
        link.import_id = heirs.get(link.digest.hex(), record.id)
    db.flush()
    db.execute(delete(SourceLink).where(*ours))


def _repeat_later_reads(db: Session, project: Project, later: Sequence[ImportEntry]) -> None:
    """A later import added no read where it only agreed with this one."""
    said: dict[int, dict[UUID, list[PlainRead]]] = defaultdict(dict)
    for entry in later:
        user_id = db.get_one(Import, entry.import_id).user_id
        if reads := entry.said.get("reads"):
            said[entry.import_id][entry.image_id] = [
                PlainRead(answers, reader, entry.import_id, user_id=user_id) for reader, answers in reads
            ]
    for reads_of in said.values():
        add_table_reads(db, project, reads_of)


def _finish(db: Session, project: Project, record: Import, by: User) -> None:
    done = {"state": ImportState.UNDONE, "undone_by": by.id, "undone_at": utcnow()}
    db.execute(update(Import).where(Import.id == record.id).values(done))
    drop_unservable_tasks(db, project)
    project.learning.paused_because = None
    project.note_change()
