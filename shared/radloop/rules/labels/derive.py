"""An image's label, from its reads: adjudication wins, then the readers, then the latest table."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any
from uuid import UUID

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from radloop.platform.database.engine import insert_new
from radloop.schemas.labels import Answer, Source
from radloop.tables.labels import Label, Read
from radloop.tables.projects import Project
from radloop.task_types import TaskRules

Answers = dict[str, str]
_READS = select(Read).where(Read.image_id.in_(bindparam("images", expanding=True))).order_by(Read.id)


def derive(reads: Sequence[Read], rules: TaskRules) -> Answers:
    """`reads` are oldest first."""
    sources = [read.answers for read in reads if read.source is Source.TABLE]
    if readers := latest_by_reader(reads).values():
        sources.append(rules.consensus([read.answers for read in readers]))
    if adjudication := standing_adjudication(reads):
        sources.append(adjudication.answers)
    return rules.merge(sources)


def latest_by_reader(reads: Iterable[Read]) -> dict[int, Read]:
    return {read.user_id: read for read in reads if read.source is Source.READER}


def standing_adjudication(reads: Iterable[Read]) -> Read | None:
    return next((read for read in current_reads(reads) if read.source is Source.ADJUDICATION), None)


def current_reads(reads: Iterable[Read]) -> list[Read]:
    """Each reader's last word, the last table, and the last adjudication. One with no answers reopened the case."""
    latest = {(read.source, read.user_id if read.source is Source.READER else 0): read for read in reads}
    return [read for read in latest.values() if read.answers]


def final_boxes(reads: Sequence[Read], label: Answers) -> list[tuple[Read, list[Any]]]:
    """For each finding that is not absent: the adjudicator's boxes if they drew any, else the readers'."""
    adjudication = standing_adjudication(reads)
    boxes = [(adjudication, box) for box in adjudication.boxes] if adjudication else []
    redrawn = {box[0] for _, box in boxes}
    boxes += [
        (read, box)
        for read in latest_by_reader(reads).values()
        for box in read.boxes
        if box[0] not in redrawn
    ]
    return [(read, box) for read, box in boxes if label.get(box[0]) != Answer.ABSENT]


def reads_of(db: Session, image_ids: Collection[UUID]) -> dict[UUID, list[Read]]:
    reads = defaultdict(list)
    for read in db.scalars(_READS, {"images": list(image_ids)}):
        reads[read.image_id].append(read)
    return reads


def refresh_labels(db: Session, project: Project, image_ids: Collection[UUID]) -> None:
    store_labels(db, project, reads_of(db, image_ids))


def store_labels(db: Session, project: Project, every_read: Mapping[UUID, Sequence[Read]]) -> None:
    rows = [
        {
            "image_id": image_id,
            "project_id": project.id,
            "answers": derive(reads, project.task_rules),
            "source": min((read.source for read in current_reads(reads)), key=list(Source).index),
            "readers": len(latest_by_reader(reads)),
            "disputed": _disputed(reads, project),
        }
        for image_id, reads in every_read.items()
    ]
    insert_new(db, Label, rows, else_set=("answers", "source", "readers", "disputed"))


def _disputed(reads: Sequence[Read], project: Project) -> bool:
    opinions = [read.answers for read in latest_by_reader(reads).values()]
    if len(opinions) < 2:
        return False
    adjudication = standing_adjudication(reads)
    findings = {finding.key for finding in project.findings}
    unsettled = project.task_rules.unsettled(findings, set(adjudication.answers if adjudication else ()))
    return any(len({each[key] for each in opinions if key in each}) > 1 for key in unsettled)
