from datetime import datetime
from uuid import UUID

from pydantic import Field

from radloop.schemas.base import Prose, Reply, Request


class FlagIn(Request):
    comment: Prose = Field(min_length=1)


class FlagChange(Request):
    resolved: bool


class FlagOut(Reply):
    id: int
    image_id: UUID
    reader: str
    created_at: datetime
    resolved_at: datetime | None
    comment: str | None = Field(description="Withheld from a lead who reads too, until they open the case.")
