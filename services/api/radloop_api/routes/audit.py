from typing import Annotated

from fastapi import APIRouter, Query

from radloop.audit.log import list_events
from radloop.audit.orm import AuditEvent
from radloop.audit.schemas import AuditEventOut
from radloop.schema import Name
from radloop_api.permissions import Admin, Server

router = APIRouter(tags=["audit"])


@router.get("/audit", response_model=list[AuditEventOut])
def list_audit_events(
    _: Admin,
    backend: Server,
    action: Name | None = None,
    before: Annotated[
        int | None, Query(ge=1, le=2**53, description="The last id of the previous page.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> list[AuditEvent]:
    """Newest first."""
    with backend.database.read() as db:
        return list_events(db, action=action, before=before, limit=limit)
