from enum import StrEnum
from typing import Self
from uuid import UUID

from pydantic import Field, model_validator

from radloop.schemas.base import Reply, Request
from radloop.schemas.concurrency import Confirmation


class Split(StrEnum):
    """In order of precedence: when a patient turns out to span splits, the earlier one wins."""

    EXTERNAL = "external"  # a named cohort
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


class ErasureRequest(Request):
    patient_id: str | None = Field(
        None, min_length=1, max_length=1000, description="As the hospital knows them."
    )
    issuer: str | None = Field(
        None, max_length=1000, description="Needed if several have sent that id. Empty for none."
    )
    image_id: UUID | None = Field(None, description="Instead, one of their images.")
    theirs: list[UUID] = Field(
        [], max_length=50_000, description="Of the images in conflict, those to erase."
    )
    not_theirs: list[UUID] = Field(
        [], max_length=50_000, description="Those to keep, as another patient's. They lose this patient's id."
    )
    dry_run: bool = Field(False, description="Only say what would go.")
    confirm: Confirmation = None

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if (self.patient_id is None) == (self.image_id is None):
            raise ValueError("give either `patient_id` or `image_id`")
        if set(self.theirs) & set(self.not_theirs):
            raise ValueError("an image is in both `theirs` and `not_theirs`")
        return self


class ErasedInProject(Reply):
    project_id: int
    project: str
    images: int
    synthetic_images: int
    image_ids: list[UUID] = Field(description="Of the real ones.")
    open_flags: int = Field(description="Urgent findings that nobody has resolved. They go too.")
    grouped_images: int = Field(
        description="Images that share their split, but have another id or none. They stay."
    )
    models: list[int] = Field(description="The versions that trained on them. They are kept.")
    of_models: int = Field(description="How many versions were looked at. Any later one is listed too.")
    generators: list[int] = Field(description="Those that trained on them. Their weights are deleted.")


class IdConflict(Reply):
    """An image that came with this patient's id and with another."""

    image_id: UUID
    project: str
    arrivals: list[str] = Field(
        description="Each id, with the file that brought it. Only with `can_reidentify`."
    )


class Erasure(Reply):
    patient_id: str | None = Field(
        description="As you gave it. For an image, its patient's id, if it has one and you may re-identify."
    )
    issuer: str | None
    conflicts: list[IdConflict] = Field(
        description="Nothing is erased until each is in `theirs` or `not_theirs`."
    )
    confirm: str = Field(description="Stands for exactly these images.")
    projects: list[ErasedInProject]
    erased: bool
    files_deleted: bool = Field(description="False while a backup runs. The scheduler deletes them after it.")
