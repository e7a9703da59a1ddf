from fastapi import APIRouter

from radloop.schemas.patients import Erasure, ErasureRequest
from radloop.workflows.erasure.erase import erase_patient
from radloop_api.permissions import Admin, Server

router = APIRouter(tags=["patients"])


@router.post("/patients/erase")
def erase(admin: Admin, body: ErasureRequest, backend: Server) -> Erasure:
    """From every project, for good. The id is in the body, so that it reaches no proxy's log."""
    return erase_patient(backend, body, by=admin)
