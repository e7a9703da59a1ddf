from datetime import datetime
from enum import StrEnum
from uuid import UUID

from pydantic import Field

from radloop.schemas.base import Prose, Reply, Request
from radloop.schemas.imaging import ViewOut
from radloop.schemas.labels import ReadOut


class TaskState(StrEnum):
    OPEN = "open"
    HELD = "held"
    DONE = "done"
    WITHDRAWN = "withdrawn"


LIVE = (TaskState.OPEN, TaskState.HELD)


class PickReason(StrEnum):
    """Why an image was queued. Never shown to readers."""

    RANDOM = "random"
    UNUSUAL = "unusual"
    REPRESENTATIVE = "representative"
    UNCERTAIN = "uncertain"
    HINT = "hint"
    DOUBT = "doubt"
    EVALUATION = "evaluation"
    SYNTHETIC = "synthetic"


class SkipReason(StrEnum):
    WRONG_BODY_PART = "wrong_body_part"
    POOR_QUALITY = "poor_quality"
    VISIBLE_IDENTIFIER = "visible_identifier"
    IMPLAUSIBLE_SYNTHETIC = "implausible_synthetic"


class SkipIn(Request):
    reason: SkipReason
    comment: Prose = ""
    image_id: UUID | None = Field(
        None, description="Another view of the study, if that is the one at fault. The task then stays yours."
    )


class SkipOut(Reply):
    image_id: UUID
    reason: SkipReason
    comment: str


class TaskOut(Reply):
    """All that a reader learns about a task before answering it."""

    task_id: UUID
    image_id: UUID
    synthetic: bool
    lease_expires_at: datetime


class TaskDetail(Reply):
    task_id: UUID
    views: list[ViewOut] = Field(description="The image to read, then the other views of its study.")
    read: ReadOut | None = Field(description="Your own answer, if you have given one.")
    flag: str | None = Field(description="What you flagged last, if anything.")
    skips: list[SkipOut] = Field(
        description="What you reported of this image, or of its study's other views."
    )


class WhenEmpty(StrEnum):
    HELD_BY_OTHERS = "held_by_others"
    FOR_OTHER_READERS = "for_other_readers"
    CYCLE_RUNNING = "cycle_running"
    ALL_DONE = "all_done"
    NO_IMAGES = "no_images"


class Desk(Reply):
    reads: int
    reads_this_shift: int = Field(description="In the last 12 hours.")
    recent_tasks: list[UUID] = Field(description="Those you read or skipped last, newest first.")
    when_empty: WhenEmpty = Field(description="The reason, if `queue/next` has nothing for you.")
