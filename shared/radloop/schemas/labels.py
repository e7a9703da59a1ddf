from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from uuid import UUID

from pydantic import Field

from radloop.schemas.base import Prose, Reply, Request
from radloop.schemas.boxes import ImportedBox, Rectangle
from radloop.schemas.imaging import ViewOut


class Answer(StrEnum):
    """A finding that was not read has no answer at all."""

    PRESENT = "present"
    ABSENT = "absent"
    UNCERTAIN = "uncertain"


CODES: dict[str, int] = {Answer.PRESENT: 1, Answer.ABSENT: 0, Answer.UNCERTAIN: -1}


def answers_of(findings: Sequence[str], codes: Sequence[int]) -> dict[str, str]:
    """A finding with any other code was not read."""
    named = {code: answer for answer, code in CODES.items()}
    return {finding: named[code] for finding, code in zip(findings, codes, strict=True) if code in named}


class Source(StrEnum):
    ADJUDICATION = "adjudication"
    READER = "reader"
    TABLE = "table"


class FindingBox(Rectangle):
    """In stored pixels, from the top left corner."""

    finding: str


class ReadIn(Request):
    findings: dict[str, Answer] = Field(
        min_length=1,
        description="A finding that is left out counts as not read. "
        "In a multi-class project it is enough to name the class that is present.",
    )
    boxes: list[FindingBox] = Field([], max_length=200)
    comment: Prose = ""
    seconds: float | None = Field(None, ge=0, description="Time spent. By default, the time since the lease.")
    based_on: int | None = Field(
        None,
        ge=0,
        description="The `revision` of your answer as you last saw it, or 0 for none. "
        "If it has changed since, the reply is 409.",
    )


class AdjudicationIn(ReadIn):
    based_on: int | None = Field(
        None,
        ge=0,
        description="The `revision` of the case as you opened it. If it has changed since, the reply is 409. "
        "Needed to replace another lead's adjudication.",
    )


class ReadOut(Reply):
    task_id: UUID | None
    revision: int = Field(description="1 for the first answer; it rises each time the answer changes.")
    findings: dict[str, Answer] = Field(description="With any that have been retired since.")
    boxes: list[FindingBox]
    comment: str


class AttributedRead(ReadOut):
    user: str
    source: Source
    reader: str | None = Field(description="Whose read it is, where a table names them.")


class AttributedSkip(Reply):
    user: str
    reason: str
    comment: str


class Case(Reply):
    revision: int = Field(description="It rises with every read, amendment and adjudication of the image.")
    skips: list[AttributedSkip]
    views: list[ViewOut] = Field(description="The image, then the other views of its study.")
    reads: list[AttributedRead] = Field(
        description="Each reader's latest, and the latest table and adjudication."
    )
    imported_boxes: list[ImportedBox]


class Doubt(Reply):
    image_id: UUID
    finding: str
    answer: Answer = Field(description="What the label says, and the model does not.")
    source: Source
    queued: bool


class Disputes(Reply):
    total: int
    image_ids: list[UUID]


class Settled(Reply):
    image_id: UUID
    revision: int = Field(description="Of the case.")
    user: str
    created_at: datetime
