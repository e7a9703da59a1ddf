from datetime import datetime
from enum import StrEnum

from pydantic import Field

from radloop.jobs.schemas import JobState
from radloop.models.schemas import Comparison
from radloop.schema import Reply, Request


class Recipe(StrEnum):
    RANK = "rank"


class SizePreset(StrEnum):
    SMOKE = "smoke"
    CPU = "cpu"
    GPU = "gpu"
    PAPER = "paper"


class Trigger(StrEnum):
    REQUEST = "request"
    NEW_DATA = "new_data"
    READS = "reads"
    LOW_QUEUE = "low_queue"
    TIMETABLE = "timetable"


class NewCycle(Request):
    recipe: Recipe = Recipe.RANK
    preset: SizePreset | None = Field(None, description="The size of a training recipe; `rank` has only one.")
    batch_size: int | None = Field(None, ge=1, le=10_000, description="Defaults to the project's setting.")


class CycleResult(Reply):
    embedded: int = Field(description="Images embedded in this cycle.")
    waiting: int = Field(description="Images left for the next one to embed.")
    model_version: int | None = Field(
        description="The version that this cycle stored, if the labels had changed."
    )
    comparison: Comparison | None = Field(description="That version against the one that was in service.")
    serving_version: int | None
    queued: int


class CycleOut(Reply):
    id: int
    project_id: int
    recipe: Recipe
    trigger: Trigger
    state: JobState
    progress: float = Field(description="From 0 to 1.")
    stage: str | None
    error: str | None
    result: CycleResult | None
    created_at: datetime
    finished_at: datetime | None
