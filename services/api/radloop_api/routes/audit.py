from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from radloop.rules.audit import export_events, list_events, record
from radloop.schemas.audit import AuditCheck, AuditEventOut
from radloop.schemas.base import Name
from radloop.tables.audit import AuditEvent
from radloop.tables.audit_seals import check_chain
from radloop_api.paging import Limit
from radloop_api.permissions import Admin, Server
from radloop_api.routes.images import binary

router = APIRouter(tags=["audit"])


@router.get("/audit", response_model=list[AuditEventOut])
def list_audit_events(
    _: Admin,
    backend: Server,
    action: Name | None = None,
    before: Annotated[
        int | None, Query(ge=1, le=2**53, description="The last id of the previous page.")
    ] = None,
    limit: Limit = 100,
) -> list[AuditEvent]:
    """Newest first."""
    with backend.database.read() as db:
        return list_events(db, action=action, before=before, limit=limit)


@router.get("/audit/export", **binary("application/jsonl", "text/csv"))
def export_audit_log(
    admin: Admin,
    backend: Server,
    format: Literal["jsonl", "csv"] = "jsonl",
    after: Annotated[int, Query(ge=0, le=2**53, description="The last id of an earlier export.")] = 0,
) -> StreamingResponse:
    """Oldest first, with each event's seal."""
    with backend.database.write() as db:
        record(db, admin, "audit.export", after=after)
    return StreamingResponse(
        export_events(backend.database, as_csv=format == "csv", after=after),
        media_type="text/csv" if format == "csv" else "application/jsonl",
        headers={"Content-Disposition": f'attachment; filename="radloop-audit.{format}"'},
    )


@router.get("/audit/check")
def check_audit_log(_: Admin, backend: Server) -> AuditCheck:
    """Whether any event has been changed, added or removed behind radloop's back."""
    with backend.database.snapshot() as db:
        return check_chain(db, backend.keys)
