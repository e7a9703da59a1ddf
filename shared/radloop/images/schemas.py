from enum import StrEnum
from uuid import UUID

from radloop.schema import Reply


class ImageStatus(StrEnum):
    READY = "ready"
    HELD = "held"
    EXCLUDED = "excluded"
    DISCARDED = "discarded"


class Verdict(StrEnum):
    ACCEPTED = "accepted"
    DUPLICATE = "duplicate"
    HELD = "held"
    SKIPPED = "skipped"
    REJECTED = "rejected"


class FileResult(Reply):
    file: str
    status: Verdict
    image_id: UUID | None = None
    reason: str | None = None


class UploadResults(Reply):
    results: list[FileResult]


class SourceOut(Reply):
    """One arrival of an image, or one table's word on its patient."""

    file: str | None = None
    patient_id: str | None = None
    issuer: str | None = None
    accession_number: str | None = None
    study_uid: str | None = None
    sop_uid: str | None = None
