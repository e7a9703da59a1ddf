"""Applying a label table to a project: patients first, then labels."""

from collections import defaultdict
from uuid import UUID

from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.inputs.label_table import Row, Table
from radloop.inputs.names import Miss
from radloop.platform.database.engine import chunks
from radloop.rules.audit import record
from radloop.rules.images.sources import find_images, remember_sources
from radloop.rules.labels.derive import derive, reads_of, refresh_labels
from radloop.rules.patients.identity import name_patients
from radloop.rules.patients.splits import move_unfixed, stratified_splits
from radloop.rules.projects.lock import lock_project
from radloop.rules.queue.batches import drop_waiting_tasks
from radloop.schemas.base import RowProblem
from radloop.schemas.images import SourceOut
from radloop.schemas.labels import Answer, Source, TableResult
from radloop.tables.images import Image
from radloop.tables.labels import Label, Read
from radloop.tables.projects import Project
from radloop.tables.users import User

Labels = dict[UUID, dict[str, Answer]]


def import_table(backend: Backend, project: Project, table: Table, *, by: User) -> TableResult:
    """Works in short transactions, so that readers carry on. Repeating it finishes an interrupted import."""
    result = TableResult(problems=table.problems, ignored_columns=table.ignored_columns)
    with backend.database.read() as db:
        matches = find_images(db, backend.keys, project.id, {row.file for row in table.rows})
    rows_of: dict[UUID, list[Row]] = defaultdict(list)
    for row in table.rows:
        if isinstance(match := matches[row.file], Miss):
            result.problems.append(RowProblem(row=row.number, file=row.file, reason=match.value))
        else:
            rows_of[match].append(row)

    _set_patients(backend, project, rows_of, result)
    _set_hints(backend, project, rows_of, result)
    labels = _agreed_labels(project, rows_of, result)
    result.imported = len(labels)
    _stratify(backend, project, labels)
    for image_ids in chunks(labels):
        with backend.database.write() as db:
            locked = lock_project(db, project.id)
            result.changed += add_table_reads(db, locked, {each: labels[each] for each in image_ids}, by.id)
    with backend.database.write() as db:
        counts = result.model_dump(include={"imported", "changed", "patients_set"})
        record(db, by, "labels.import", project_id=project.id, retired=len(result.retired), **counts)
    result.problems.sort(key=lambda problem: problem.row)
    return result


def _set_patients(
    backend: Backend, project: Project, rows_of: dict[UUID, list[Row]], result: TableResult
) -> None:
    named = [(image_id, row) for image_id, rows in rows_of.items() for row in rows if row.patient]
    result.patients_set = len({image_id for image_id, _ in named})
    for chunk in chunks(named, 200):
        with backend.database.write() as db:
            locked = lock_project(db, project.id)
            pairs = [(image_id, backend.keys.patient(row.patient, row.issuer)) for image_id, row in chunk]
            retired = name_patients(db, project.id, pairs)
            remember_sources(
                db,
                backend.keys,
                [
                    (image, SourceOut(patient_id=row.patient, issuer=row.issuer or None))
                    for image, row in chunk
                ],
            )
            if retired:
                locked.note_change()
        for image_id in retired:
            result.retired.append(image_id)
            row = rows_of.get(image_id, [chunk[0][1]])[0]
            reason = f"Evaluation image {image_id} is retired: its patient is also in a split that takes precedence."
            file = row.file if image_id in rows_of else None
            result.problems.append(RowProblem(row=row.number, file=file, reason=reason))


def _set_hints(
    backend: Backend, project: Project, rows_of: dict[UUID, list[Row]], result: TableResult
) -> None:
    hints = {
        image: max(row.hint or 0 for row in rows)
        for image, rows in rows_of.items()
        if rows[0].hint is not None
    }
    result.hints_set = sum(hint > 0 for hint in hints.values())
    for image_ids in chunks(hints):
        with backend.database.write() as db:
            locked = lock_project(db, project.id)
            old = db.execute(select(Image.id, Image.hint).where(Image.id.in_(image_ids)))
            if changed := [
                {"id": image_id, "hint": hints[image_id]} for image_id, hint in old if hint != hints[image_id]
            ]:
                db.execute(update(Image), changed)
                locked.note_change()


def _agreed_labels(project: Project, rows_of: dict[UUID, list[Row]], result: TableResult) -> Labels:
    """Rows that name one image (or two copies of it) may add to each other, but not contradict."""
    key_of = {finding.name: finding.key for finding in project.findings}
    labels: Labels = {}
    for image_id, rows in rows_of.items():
        rows = [row for row in rows if row.answers]
        merged = {name: answer for row in rows for name, answer in row.answers.items()}
        if any(not row.answers.items() <= merged.items() for row in rows):
            numbers = ", ".join(str(row.number) for row in rows[:10])
            reason = f"Rows {numbers} give the same image different labels, so none was imported."
            result.problems += [RowProblem(row=row.number, file=row.file, reason=reason) for row in rows]
        elif merged:
            labels[image_id] = {key_of[name]: answer for name, answer in merged.items()}
    return labels


def _stratify(backend: Backend, project: Project, labels: Labels) -> None:
    """Spread the findings of newly labelled patients over the splits, where those are not yet fixed."""
    findings_of: dict[int, set[str]] = defaultdict(set)
    with backend.database.read() as db:
        for image_ids in chunks(labels):
            fresh = select(Image.id, Image.patient_id).outerjoin(Label).where(Label.image_id.is_(None))
            for image_id, patient in db.execute(fresh.where(Image.id.in_(image_ids))):
                findings_of[patient] |= {
                    key for key, answer in labels[image_id].items() if answer is Answer.PRESENT
                }
    for splits in chunks(stratified_splits(findings_of).items()):
        with backend.database.write() as db:
            lock_project(db, project.id)
            drop_waiting_tasks(db, select(Image.id).where(Image.patient_id.in_(move_unfixed(db, splits))))


def add_table_reads(db: Session, project: Project, labels: Labels, user_id: int) -> int:
    earlier = reads_of(db, labels)
    rows = []
    for image_id, answers in labels.items():
        tables = [read for read in earlier[image_id] if read.source is Source.TABLE]
        if not answers.items() <= derive(tables, project.task_rules).items():
            rows.append({"image_id": image_id, "answers": answers, "revision": len(tables) + 1})
    if rows:
        shared = {"project_id": project.id, "user_id": user_id, "source": Source.TABLE}
        db.execute(insert(Read), [row | shared for row in rows])
        refresh_labels(db, project, labels)
        drop_waiting_tasks(db, list(labels))
        project.note_change()
        project.learning.paused_because = None
    return len(rows)
