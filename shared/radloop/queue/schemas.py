from datetime import datetime
from enum import StrEnum
from uuid import UUID

from radloop.schema import Reply, Request


class TaskState(StrEnum):
    OPEN = "open"
    HELD = "held"
    DONE = "done"
    WITHDRAWN = "withdrawn"


class PickReason(StrEnum):
    """Why an image was queued. Never shown to readers."""

    RANDOM = "random"
    INFORMATIVE = "informative"
    EVALUATION = "evaluation"


class SkipReason(StrEnum):
    WRONG_BODY_PART = "wrong_body_part"
    POOR_QUALITY = "poor_quality"
    VISIBLE_IDENTIFIER = "visible_identifier"


class Skip(Request):
    reason: SkipReason


class TaskOut(Reply):
    """All that a reader learns about a task before answering it."""

    task_id: UUID
    image_id: UUID
    synthetic: bool
    lease_expires_at: datetime
