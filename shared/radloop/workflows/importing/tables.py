"""Importing a label table or a box file: read it, plan it, and unless it is a dry run, apply it."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Conflict, Invalid
from radloop.inputs.spreadsheets import csv_text
from radloop.inputs.tables.rows import Table
from radloop.inputs.tables.sheet import Problem
from radloop.inputs.tables.table import read_table
from radloop.platform.database.engine import chunks
from radloop.platform.garbage import collector_paused
from radloop.rules.audit import record as audit
from radloop.rules.images.uploads import Upload
from radloop.rules.imports.history import step, turn
from radloop.rules.labels.answers import vocabulary_of
from radloop.rules.queue.blinding import unblind_for_listing
from radloop.schemas.imports import (
    ImportKind,
    ImportState,
    ProblemKind,
    RowProblem,
    TableRequest,
    TableResult,
)
from radloop.tables.imports import Import
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.importing.apply import apply_plan
from radloop.workflows.importing.boxes import plan_boxes
from radloop.workflows.importing.plan import Plan, plan_table

_PROBLEMS_OF_A_KIND = 100
_COUNTS = {"rows", "matched", "imported", "changed", "overwritten", "patients_set"}


TableReader = Callable[[], Table]


def table_reader(project: Project, kind: ImportKind, upload: Upload, request: TableRequest) -> TableReader:
    if kind is ImportKind.BOXES and not project.traits.has_boxes:
        raise Invalid("A CT project takes no boxes.")
    return partial(read_table, upload.data, vocabulary_of(project), request, kind=kind, file_name=upload.name)


def import_table(
    backend: Backend, project: Project, read: TableReader, upload: Upload, request: TableRequest, *, by: User
) -> TableResult:
    """It works in short transactions. Importing the file again finishes one that was interrupted."""
    if request.dry_run:
        with collector_paused():
            result = _plan(backend, project, read(), request, dry_run=True).table.result
    else:
        with collector_paused():
            table = read()
        with turn(
            backend.database, project.id, lambda db: _begin(db, backend, project, table, upload, by)
        ) as record:
            _apply(backend, project, table, request, record, by)
        result = table.result
    unblind_for_listing(backend.database, project.id, {change.image_id for change in result.changes}, by)
    return result


def problems_csv(
    backend: Backend, project: Project, read: TableReader, request: TableRequest
) -> Iterator[bytes]:
    """They name files, so they are worked out anew and never stored."""
    with collector_paused():
        problems = _plan(backend, project, read(), request, dry_run=True).table.problems
    return (csv_text(some).encode() for some in chunks(chain([Problem._fields], problems), 5000))


def _begin(db: Session, backend: Backend, project: Project, table: Table, upload: Upload, by: User) -> Import:
    record = Import(
        project_id=project.id,
        kind=table.kind,
        state=ImportState.APPLYING,
        user_id=by.id,
        sealed_name=backend.keys.encrypt(upload.name[-200:].encode(errors="replace")),
        digest=backend.keys.digest("table", hashlib.sha256(upload.data).hexdigest()),
    )
    db.add(record)
    return record


def _apply(
    backend: Backend, project: Project, table: Table, request: TableRequest, record: Import, by: User
) -> None:
    result = table.result
    try:
        with collector_paused():
            plan = _plan(backend, project, table, request, dry_run=False)
        if request.confirm not in (None, result.confirm):
            raise Conflict(
                "The project has changed since that preview, so nothing was imported. Preview it again."
            )
    except Conflict:
        with backend.database.write() as db:
            db.execute(delete(Import).where(Import.id == record.id))
        raise
    if plan.changes_anything or not _repeats_an_import(backend, record):
        apply_plan(backend, record, plan, leave_cohort=bool(request.split))
    result.import_id = record.id
    with step(backend.database, record) as (db, _):
        finished = db.get_one(Import, record.id)
        finished.state = ImportState.APPLIED
        finished.counts = result.model_dump(include=_COUNTS) | {"problems": len(table.problems)}
        retired = result.problem_counts.get(ProblemKind.RETIRED, 0)
        audit(
            db,
            by,
            f"{record.kind}.import",
            project_id=project.id,
            subject=record.id,
            retired=retired,
            **finished.counts,
        )


def _repeats_an_import(backend: Backend, record: Import) -> bool:
    """Such a one says nothing of its own, so that undoing the first is enough."""
    same = exists().where(Import.project_id == record.project_id, Import.kind == record.kind)
    with backend.database.read() as db:
        return bool(
            db.scalar(select(same.where(Import.digest == record.digest, Import.state == ImportState.APPLIED)))
        )


def _plan(backend: Backend, project: Project, table: Table, request: TableRequest, *, dry_run: bool) -> Plan:
    with backend.database.snapshot() as db:
        if table.kind is ImportKind.BOXES:
            plan = plan_boxes(db, backend.keys, project, table)
        else:
            plan = plan_table(
                db, backend.keys, project, table, leave_cohort=bool(request.split), dry_run=dry_run
            )
    result = table.result
    table.problems.sort(key=lambda problem: (problem.sheet or "", problem.row))
    counts: Counter[ProblemKind] = Counter()
    for problem in table.problems:
        counts[problem.kind] += 1
        if counts[problem.kind] <= _PROBLEMS_OF_A_KIND:
            result.problems.append(RowProblem.model_validate(problem))
    result.problem_counts = dict(counts)
    summary = result.model_dump_json(include={*_COUNTS, "splits_set", "problem_counts"}).encode()
    result.confirm = hashlib.sha256(
        summary + b"".join(sorted(each.bytes for each in plan.overwritten))
    ).hexdigest()[:32]
    return plan
