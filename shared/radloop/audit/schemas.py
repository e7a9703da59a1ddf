from datetime import datetime
from typing import Any

from radloop.schema import Reply


class AuditEventOut(Reply):
    id: int
    at: datetime
    user: str | None
    action: str
    project_id: int | None
    subject: str | None
    detail: dict[str, Any]
