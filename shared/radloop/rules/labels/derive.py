"""An image's label, from its reads: adjudication wins, then the readers, then the latest table."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar
from uuid import UUID

from sqlalchemy import and_, bindparam, delete, func, or_, select, update
from sqlalchemy.orm import Session

from radloop.platform.database.engine import insert_new
from radloop.schemas.labels import Answer, Source
from radloop.tables.labels import Label, Read, is_standing
from radloop.tables.projects import Project
from radloop.task_types import TaskRules

Answers = dict[str, str]
_READS = (
    select(Read)
    .where(Read.image_id.in_(bindparam("images", expanding=True)), is_standing())
    .order_by(Read.id)
)


class Opinion(Protocol):
    """What counts of a read."""

    @property
    def source(self) -> Source: ...
    @property
    def user_id(self) -> int: ...
    @property
    def import_id(self) -> int | None: ...
    @property
    def reader(self) -> str | None: ...
    @property
    def answers(self) -> Mapping[str, str]: ...


class PlainRead(NamedTuple):
    """An `Opinion` that is no row."""

    answers: Mapping[str, str]
    reader: str | None = None
    import_id: int | None = None
    source: Source = Source.TABLE
    user_id: int = 0


AnyRead = TypeVar("AnyRead", bound=Opinion)


def derive(reads: Sequence[Opinion], rules: TaskRules) -> Answers:
    """`reads` are oldest first."""
    if len(reads) == 1:
        return dict(reads[0].answers)
    sources = _from_tables(reads, rules)
    if readers := latest_by_reader(reads).values():
        sources.append(rules.consensus([read.answers for read in readers]))
    if adjudication := standing_adjudication(reads):
        sources.append(adjudication.answers)
    return rules.merge(sources)


def _from_tables(reads: Iterable[Opinion], rules: TaskRules) -> list[Mapping[str, str]]:
    """In the order of their imports. The readers whom tables name vote, and count as the latest of those tables."""
    sources: list[Mapping[str, str]] = []
    by_reader: dict[str, list[Mapping[str, str]]] = defaultdict(list)
    place = 0
    tables = (read for read in reads if read.source is Source.TABLE)
    for read in sorted(tables, key=lambda read: read.import_id or 0):
        if read.reader:
            by_reader[read.reader].append(read.answers)
            place = len(sources)
        else:
            sources.append(read.answers)
    if by_reader:
        sources.insert(place, rules.consensus([rules.merge(each) for each in by_reader.values()]))
    return sources


def latest_by_reader(reads: Iterable[AnyRead]) -> dict[int, AnyRead]:
    return {read.user_id: read for read in reads if read.source is Source.READER}


def standing_adjudication(reads: Iterable[AnyRead]) -> AnyRead | None:
    adjudications = [read for read in reads if read.source is Source.ADJUDICATION]
    return adjudications[-1] if adjudications and adjudications[-1].answers else None


def current_reads(reads: Iterable[AnyRead]) -> list[AnyRead]:
    """Each reader's last word, the last table, and the last adjudication. One with no answers reopened the case."""
    latest = {
        (read.source, read.user_id if read.source is Source.READER else read.reader): read for read in reads
    }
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
    """An image with no standing read loses its label."""
    reads = reads_of(db, image_ids)
    store_labels(db, project, reads)
    if unread := [image_id for image_id in image_ids if image_id not in reads]:
        db.execute(delete(Label).where(Label.image_id.in_(unread)))


def store_labels(db: Session, project: Project, every_read: Mapping[UUID, Sequence[Opinion]]) -> None:
    keys = [finding.key for finding in project.findings]
    rows = []
    for image_id, reads in every_read.items():
        answers = derive(reads, project.task_rules)
        source = min((read.source for read in current_reads(reads)), key=list(Source).index)
        rows.append(
            {
                "image_id": image_id,
                "project_id": project.id,
                "answers": answers,
                "source": source,
                "readers": len(latest_by_reader(reads)),
                "disputed": _disputed(reads, project),
                "partial": source is Source.TABLE and _leaves_unread(answers, keys, project.task_rules),
            }
        )
    insert_new(db, Label, rows, else_set=("answers", "source", "readers", "disputed", "partial"))


def _leaves_unread(answers: Answers, keys: list[str], rules: TaskRules) -> bool:
    if rules.EXCLUSIVE:
        return all(answers.get(key, Answer.ABSENT) == Answer.ABSENT for key in keys)
    return any(key not in answers for key in keys)


def refresh_partial(db: Session, project: Project) -> None:
    """After the findings have changed. It is `_leaves_unread` as one statement, since labels may be many."""
    answers = [Label.answers[finding.key].as_string() for finding in project.findings]
    if project.task_rules.EXCLUSIVE:
        partial = and_(*(func.coalesce(each, Answer.ABSENT.value) == Answer.ABSENT.value for each in answers))
    else:
        partial = or_(*(each.is_(None) for each in answers))
    from_tables = update(Label).where(Label.project_id == project.id, Label.source == Source.TABLE)
    db.execute(from_tables.values(partial=partial), execution_options={"synchronize_session": False})


def _disputed(reads: Sequence[Opinion], project: Project) -> bool:
    opinions = [read.answers for read in latest_by_reader(reads).values()]
    if len(opinions) < 2:
        return False
    adjudication = standing_adjudication(reads)
    findings = {finding.key for finding in project.findings}
    unsettled = project.task_rules.unsettled(findings, set(adjudication.answers if adjudication else ()))
    return any(len({each[key] for each in opinions if key in each}) > 1 for key in unsettled)
