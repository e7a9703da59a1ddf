from typing import Annotated

from pydantic import Field, StringConstraints

from radloop.schemas.base import Name, Reply, Request
from radloop.schemas.images import FileResult

Keyword = Annotated[str, StringConstraints(pattern=r"^([A-Z][A-Za-z0-9]{1,63}|[0-9A-F]{8})$")]


class Pull(Request):
    pacs: Name = Field(description="One of the peers that the operator configured.")
    query: dict[Keyword, Name] = Field(min_length=1, description="QIDO-RS keys at series level or above.")
    offset: int = Field(0, ge=0, description="`next_offset` of the previous reply.")
    limit: int = Field(20, ge=1, le=200, description="Series to fetch in this request.")


class PullResult(Reply):
    results: list[FileResult]
    next_offset: int | None = Field(description="None once the PACS has no more matches.")
