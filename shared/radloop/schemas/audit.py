import json
from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from radloop.schemas.base import Reply

Seal = Annotated[str, BeforeValidator(lambda seal: seal.hex() if isinstance(seal, bytes) else seal)]


class AuditEventOut(Reply):
    id: int
    at: datetime
    user: str | None
    action: str
    project_id: int | None
    subject: str | None
    detail: dict[str, Any]
    seal: Seal | None = Field(description="A keyed hash of this event and of all before it.")

    def cells(self) -> list[object]:
        return list((self.model_dump(mode="json") | {"detail": json.dumps(self.detail)}).values())


class AuditCheck(Reply):
    events: int
    last_seal: Seal | None = Field(
        description="Keep it elsewhere, to show later that nothing before it has changed."
    )
    problem: str | None
