from enum import StrEnum
from typing import Self
from uuid import UUID

from pydantic import Field, model_validator

from radloop.schema import Reply, Request


class Split(StrEnum):
    """In order of precedence: when a patient turns out to span splits, the earlier one wins."""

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
    dry_run: bool = Field(False, description="Only say what would go.")

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if (self.patient_id is None) == (self.image_id is None):
            raise ValueError("give either `patient_id` or `image_id`")
        return self


class ErasedInProject(Reply):
    project_id: int
    project: str
    images: int
    synthetic_images: int
    models: list[int] = Field(description="The versions that trained on them. They are kept.")
    of_models: int = Field(description="How many versions were looked at. Any later one is listed too.")
    generators: list[int] = Field(description="Those that trained on them. Their weights are deleted.")


class Erasure(Reply):
    projects: list[ErasedInProject]
    erased: bool
    files_deleted: bool = Field(description="False while a backup runs. The scheduler deletes them after it.")
