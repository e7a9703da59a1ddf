from datetime import datetime
from enum import StrEnum
from typing import Literal, Self
from uuid import UUID

from pydantic import Field, field_validator, model_validator

from radloop.schemas.base import Name, Reply, Request
from radloop.schemas.boxes import ImportedBox
from radloop.schemas.concurrency import Confirmation
from radloop.schemas.labels import Answer
from radloop.schemas.patients import Split
from radloop.schemas.projects import Code
from radloop.schemas.queue import PickReason
from radloop.schemas.synthetic import ProvenanceOut


class ImageStatus(StrEnum):
    READY = "ready"
    HELD = "held"
    EXCLUDED = "excluded"
    DISCARDED = "discarded"
    # Of a CT series: more slices may come; or those that came make no volume.
    ARRIVING = "arriving"
    UNUSABLE = "unusable"
    # With its patient. Only the append-only reads keep the row, and nothing shows or counts it.
    ERASED = "erased"


DELETED = (ImageStatus.DISCARDED, ImageStatus.ERASED)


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


class FoundTable(Reply):
    file: str
    base64: str


class ImageUploadResults(UploadResults):
    tables: list[FoundTable] = Field([], description="With `return_tables`: the first 20 that lay in zips.")


class SourceOut(Reply):
    """One arrival of an image, or one table's word on its patient."""

    file: str | None = None
    patient_id: str | None = None
    issuer: str | None = None
    accession_number: str | None = None
    study_uid: str | None = None
    series_uid: str | None = None
    sop_uid: str | None = None


class IdentifiedSource(SourceOut):
    conflict: bool | None = Field(
        None,
        description="True if the image also came with another patient id, and nobody has said which is right.",
    )


class RightPatient(Request):
    patient_id: str = Field(min_length=1, max_length=1000)
    issuer: str = Field("", max_length=1000)


class ImageFilter(Request):
    """Every field that is given must match."""

    status: ImageStatus | None = None
    split: Split | Literal["retired"] | None = None
    damaged: bool | None = None
    view: Code | None = None
    body_part: Code | None = None
    modality: Code | None = None
    synthetic: bool | None = None
    drawn_on: bool | None = None
    labelled: bool | None = None
    eligible: bool | None = None
    cohort: Name | None = None
    field: list[Name] | None = Field(None, max_length=20, description="Such as `sex=F` or `age>=60`.")
    finding: Name | None = None
    answer: Answer = Field(Answer.PRESENT, description="What the label says of `finding`.")

    @field_validator("field", mode="before")
    @classmethod
    def _one_or_several(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given or None


class ImageQuery(ImageFilter):
    order_by: Name | None = Field(None, description="`uncertainty` or a finding: the highest score first.")
    offset: int = Field(0, ge=0, le=2**31)
    limit: int = Field(100, ge=1, le=1000)


class ImageOut(Reply):
    id: UUID
    patient_id: int = Field(description="A number of radloop's own, shared by one patient's images.")
    split: str = Field(description="train, validation, test, external or retired.")
    cohort: str | None
    fields: dict[str, str | int | float]
    imported_boxes: list[ImportedBox]
    status: ImageStatus
    status_reason: str | None
    damaged: bool = Field(description="Its stored file is lost or unreadable. Importing it again repairs it.")
    synthetic: bool
    provenance: ProvenanceOut | None = Field(description="If radloop generated it.")
    drawn_on: bool = Field(description="Whether it has lines or marks in colour.")
    width: int
    height: int
    frames: int = Field(description="The slices of a volume.")
    spacing: list[float] | None
    slice_spacing: float | None
    modality: str | None
    view: str | None
    body_part: str | None
    study_uid: str
    created_at: datetime
    findings: dict[str, Answer]
    retired_findings: dict[str, Answer] = Field(description="What its label says of those that are retired.")
    probabilities: dict[str, float] = Field(description="As of the last cycle. Test images are never scored.")
    uncertainty: float | None
    picked_as: PickReason | None = Field(description="Why it was queued, if it has been.")


class ImagePage(Reply):
    total: int
    images: list[ImageOut]


class ReviewAction(StrEnum):
    RELEASE = "release"
    HOLD = "hold"
    EXCLUDE = "exclude"
    INCLUDE = "include"
    DISCARD = "discard"


class Review(Request):
    action: ReviewAction
    image_ids: list[UUID] = Field([], max_length=50_000)
    where: ImageFilter | None = None
    dry_run: bool = Field(False, description="Only say what would change.")
    confirm: Confirmation = None

    @model_validator(mode="after")
    def _chooses_some(self) -> Self:
        if bool(self.image_ids) == (self.where is not None):
            raise ValueError("give either `image_ids` or `where`")
        if self.where and not self.where.model_dump(exclude_none=True, exclude={"answer"}):
            raise ValueError("`where` has no condition, and would match every image")
        return self


class ReviewResult(Reply):
    changed: int
    confirm: str = Field(description="Stands for exactly these images.")
