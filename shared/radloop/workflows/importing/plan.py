"""All that a label table would do to a project. A dry run stops here."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.imaging.radiograph.decode import PNG
from radloop.inputs.tables.rows import Row, Table
from radloop.platform.keys import Keys
from radloop.rules.images.bulk import rows_of_images
from radloop.rules.images.studies import StudyName, table_study_uid
from radloop.rules.imports.values import FIELD, Values, current_values
from radloop.rules.labels.derive import PlainRead, derive
from radloop.rules.labels.table_reads import news, plain_reads
from radloop.rules.patients.splits import PlainPatient
from radloop.schemas.imports import LabelChange, ProblemKind, Role
from radloop.schemas.labels import Answer
from radloop.tables.images import Image
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.workflows.importing.matching import match_rows
from radloop.workflows.importing.patient_plan import Matched, PatientPlan, plan_patients

_CHANGES_SHOWN = 100
_LATEST = 2**62  # stands for the id of an import that has none yet


@dataclass
class Plan:
    table: Table
    patients: PatientPlan = field(default_factory=PatientPlan)
    # Each image's reads, with no import or user yet.
    reads: dict[UUID, Sequence[PlainRead]] = field(default_factory=dict)
    values: dict[UUID, Values] = field(default_factory=dict)
    # The images that lose an answer or a box.
    overwritten: list[UUID] = field(default_factory=list)
    changes_anything: bool = False


class _Outcome(NamedTuple):
    is_new: bool
    before: dict[str, str]
    after: dict[str, str]


def plan_table(
    db: Session, keys: Keys, project: Project, table: Table, *, leave_cohort: bool, dry_run: bool
) -> Plan:
    """It fills in the table's result and problems."""
    images = _matched(db, project, table, match_rows(db, keys, project.id, table))
    plan = Plan(table, plan_patients(db, keys, project.id, table, images, leave_cohort=leave_cohort))
    earlier = plain_reads(db, project.id, images)
    _plan_reads(plan, project, images, wanted=earlier if dry_run else images)
    _compare_labels(plan, project, images, earlier)
    if table.has(Role.HINT):
        table.result.hints_set = sum(any(row.hint for row in each.rows) for each in images.values())
    if table.has(Role.VIEW):
        with_view = (any(row.view and row.file for row in each.rows) for each in images.values())
        table.result.views_set = sum(with_view)
    if not dry_run:
        _plan_values(plan, keys, images)
        plan.changes_anything = (
            bool(table.result.changed)
            or plan.patients.changes_anything
            or current_values(db, plan.values) != plan.values
        )
    return plan


def _matched(
    db: Session, project: Project, table: Table, rows_of: dict[UUID, list[Row]]
) -> dict[UUID, Matched]:
    patient = (Patient.id, Patient.split, Patient.split_fixed, Patient.split_given)
    query = select(Image.id, Image.synthetic, Image.media_type == PNG, Image.study_uid, *patient).join(
        Patient
    )
    images = {}
    for stored in rows_of_images(db, query, Image.id, Patient.project_id, project.id, rows_of):
        image_id, synthetic, is_picture, study_uid = stored[:4]
        if (rows := rows_of.get(image_id)) is None:
            continue
        if rows[0].synthetic and not synthetic:
            reason = (
                "The table calls it synthetic, and its file is not marked so. Import the `synthetic` export."
            )
            table.problems.append(rows[0].problem(ProblemKind.BAD_VALUE, reason))
        else:
            images[image_id] = Matched(rows, PlainPatient._make(stored[4:]), synthetic, is_picture, study_uid)
    return images


def _plan_reads(plan: Plan, project: Project, images: dict[UUID, Matched], wanted: Container[UUID]) -> None:
    """Rows for two copies of an image may add to each other, but not contradict.

    The reads of an image that is not `wanted` are only counted.
    """
    key_of = {finding.name: finding.key for finding in project.findings}
    shared: dict[tuple[int, str], PlainRead] = {}

    def read_of(row: Row) -> PlainRead:
        if (read := shared.get(key := (id(row.answers), row.reader))) is None:
            answers = {key_of[name]: answer for name, answer in (row.answers or {}).items()}
            read = shared[key] = PlainRead(answers, row.reader or None, _LATEST)
        return read

    unclear = {} if plan.table.has(Role.FILE, Role.STUDY) else _rows_of_several_studies(images)
    for row in unclear.values():
        reason = "The patient has several studies, so the row's labels were not imported. Add a column for the study."
        plan.table.problems.append(row.problem(ProblemKind.AMBIGUOUS_IMAGE, reason))
    counted = 0
    for image_id, image in images.items():
        rows = [row for row in image.rows if row.answers and id(row) not in unclear]
        if len(rows) == 1 and image_id not in wanted:
            counted += 1
            continue
        reads = list(map(read_of, rows))
        if len(rows) > 1 and len({row.reader for row in rows}) < len(rows) and not (reads := _agreed(reads)):
            numbers = ", ".join(str(row.line.number) for row in rows[:10])
            reason = f"Rows {numbers} give the same image different labels, so none was imported."
            plan.table.problems += [row.problem(ProblemKind.DISAGREEMENT, reason) for row in rows]
        if reads:
            plan.reads[image_id] = reads
    plan.table.result.imported = counted + len(plan.reads)


def _rows_of_several_studies(images: dict[UUID, Matched]) -> dict[int, Row]:
    """Those that give labels, and name only a patient. They are keyed by `id`."""
    studies = defaultdict(set)
    rows = {}
    for image in images.values():
        for row in image.rows:
            if row.answers and not (row.file or row.study):
                studies[id(row)].add(image.study_uid)
                rows[id(row)] = row
    return {key: row for key, row in rows.items() if len(studies[key]) > 1}


def _agreed(reads: list[PlainRead]) -> list[PlainRead]:
    """One for each reader, or none if any contradicts themselves."""
    merged: dict[str | None, dict[str, str]] = defaultdict(dict)
    for read in reads:
        merged[read.reader] |= read.answers
    if all(read.answers.items() <= merged[read.reader].items() for read in reads):
        return [PlainRead(answers, reader, _LATEST) for reader, answers in merged.items()]
    return []


def _compare_labels(
    plan: Plan, project: Project, images: dict[UUID, Matched], every_read: Mapping[UUID, list[PlainRead]]
) -> None:
    result = plan.table.result
    rules = project.task_rules
    names = project.names_by_key
    repeats = 0
    unchanged = []
    outcomes: dict[tuple[int, ...], _Outcome] = {}
    for image_id, earlier in every_read.items():
        if not (said := plan.reads.get(image_id)):
            continue
        if (outcome := outcomes.get(key := (*map(id, earlier), *map(id, said)))) is None:
            before = derive(earlier, rules)
            after = derive([*earlier, *said], rules)
            outcome = outcomes[key] = _Outcome(
                before != after or bool(news(earlier, said, rules)), before, after
            )
        if plan.table.is_own_export and outcome.before == outcome.after:
            unchanged.append(image_id)
        elif not outcome.is_new:
            repeats += 1
        if not outcome.before.items() <= outcome.after.items():
            plan.overwritten.append(image_id)
            if len(result.changes) < _CHANGES_SHOWN:
                result.changes += _changes(image_id, images[image_id].rows[0].name, outcome, names)
    for image_id in unchanged:  # what readers said must not come back as a table's word too
        del plan.reads[image_id]
    del result.changes[_CHANGES_SHOWN:]
    result.changed = result.imported - repeats - len(unchanged)
    result.overwritten = len(plan.overwritten)


def _changes(image_id: UUID, file: str, outcome: _Outcome, names: dict[str, str]) -> list[LabelChange]:
    return [
        LabelChange(
            image_id=image_id,
            file=file,
            finding=names[key],
            before=Answer(answer),
            after=outcome.after.get(key),
        )
        for key, answer in outcome.before.items()
        if answer != outcome.after.get(key)
    ]


def _plan_values(plan: Plan, keys: Keys, images: dict[UUID, Matched]) -> None:
    studies: dict[StudyName, Values] = {}
    for image_id, image in images.items():
        values: dict[str, Any] = {}
        for row in image.rows:
            if row.hint is not None:
                values["hint"] = max(row.hint, values.get("hint", 0))
            if row.view and row.file:
                values["view"] = row.view
            if row.fields:
                values |= {FIELD + name: value for name, value in row.fields.items()}
            if row.study and row.patient and image.is_picture:  # so that readers see a study's views together
                if (name := (row.study, row.patient)) not in studies:
                    pseudonym = keys.patient(row.patient, row.issuer).hex()
                    studies[name] = {
                        "study_uid": table_study_uid(keys, *name),
                        "patient_pseudonym": pseudonym,
                    }
                values |= studies[name]
        if image_id in plan.patients.cohorts:
            values["cohort"] = plan.patients.cohorts[image_id]
        if values:
            plan.values[image_id] = values
