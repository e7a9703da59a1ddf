"""The reads that tables bring."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from uuid import UUID

from sqlalchemy import Text, cast, select
from sqlalchemy.orm import Session

from radloop.platform.database.engine import insert_new
from radloop.rules.images.bulk import rows_of_images
from radloop.rules.labels.derive import PlainRead, derive, store_labels
from radloop.rules.queue.batches import drop_waiting_tasks
from radloop.schemas.labels import Source
from radloop.tables.labels import Label, Read, is_standing
from radloop.tables.projects import Project
from radloop.task_types import TaskRules


def plain_reads(db: Session, project_id: int, image_ids: Collection[UUID]) -> dict[UUID, list[PlainRead]]:
    """As `reads_of`, but light enough for a whole project. Equal reads are one object. Others may come too."""

    @cache
    def plain(
        answers: str, reader: str | None, import_id: int | None, source: Source, user_id: int
    ) -> PlainRead:
        return PlainRead(json.loads(answers), reader, import_id, source, user_id)

    columns = (cast(Read.answers, Text), Read.reader, Read.import_id, Read.source, Read.user_id)
    query = select(Read.image_id, *columns).where(is_standing()).order_by(Read.id)
    reads = defaultdict(list)
    for image_id, *content in rows_of_images(
        db, query, Read.image_id, Read.project_id, project_id, image_ids
    ):
        reads[image_id].append(plain(*content))
    return reads


def news(earlier: Sequence[PlainRead], said: Sequence[PlainRead], rules: TaskRules) -> Sequence[PlainRead]:
    """Those of one import's reads of an image that say something that the tables up to it have not."""
    until = said[0].import_id or 0
    tables = [read for read in earlier if read.source is Source.TABLE and (read.import_id or 0) <= until]

    def is_new(read: PlainRead) -> bool:
        theirs = rules.merge([each.answers for each in tables if each.reader == read.reader])
        return not read.answers.items() <= theirs.items()

    by_readers = [read for read in said if read.reader and is_new(read)]
    return by_readers if derive([*tables, *by_readers], rules) == derive([*tables, *said], rules) else said


def add_table_reads(db: Session, project: Project, said: Mapping[UUID, Sequence[PlainRead]]) -> None:
    """Each image's reads are of one import."""
    reads = plain_reads(db, project.id, said)
    rows = []
    changed = {}
    for image_id, theirs in said.items():
        for read in news(reads[image_id], theirs, project.task_rules):
            before = sum(
                each.source is Source.TABLE and each.reader == read.reader for each in reads[image_id]
            )
            rows.append(
                read._asdict() | {"project_id": project.id, "image_id": image_id, "revision": before + 1}
            )
            changed[image_id] = reads[image_id] = [*reads[image_id], read]
    if rows:
        insert_new(db, Read, rows)
        store_labels(db, project, changed)
        drop_waiting_tasks(db, select(Label.image_id).where(Label.image_id.in_(changed), ~Label.partial))
        project.note_change()
        project.learning.paused_because = None
