from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import Field

from radloop.schemas.base import Reply, Request
from radloop.schemas.jobs import JobState
from radloop.schemas.models import Comparison
from radloop.schemas.recipes import Recipe


class SizePreset(StrEnum):
    SMOKE = "smoke"
    DEMO = "demo"
    CPU = "cpu"
    GPU = "gpu"
    PAPER = "paper"

    @property
    def is_rough(self) -> bool:
        """Too short to pass the screen, so it is not enforced. Such a generator is used only when asked for."""
        return self in (SizePreset.SMOKE, SizePreset.DEMO)


class Trigger(StrEnum):
    REQUEST = "request"
    NEW_DATA = "new_data"
    READS = "reads"
    LOW_QUEUE = "low_queue"
    TIMETABLE = "timetable"


class NewCycle(Request):
    recipe: Recipe = Recipe.RANK
    preset: SizePreset | None = Field(None, description="The size of a training recipe; `rank` has only one.")
    network: Literal["default", "vgg16", "resnet18", "densenet121"] = Field(
        "default", description="What `finetune` trains; `default` is the project's encoder."
    )
    at_once: Literal[2, 4, 8] | None = Field(
        None,
        description="Volumes in memory at once, for a small GPU. The 3D ensemble then accumulates gradients.",
    )
    retrain: bool = Field(
        False, description="Train a new generator even if the stored one is not due for it."
    )
    batch_size: int | None = Field(None, ge=1, le=10_000, description="Defaults to the project's setting.")


class FineTuningResult(Reply):
    network: str
    preset: SizePreset
    steps: int
    history: list[float] = Field(
        description="Macro AUC on held-out training patients at each check; about 0 without positives. Empty for CT."
    )
    adopted: bool = Field(
        description="Whether validation found it better, so that the fast loop moves to it."
    )


class Round(Reply):
    generated: int
    faults: dict[str, int] = Field(
        description="How many the screen found with each. Only `smoke` and `demo` keep those."
    )


class GenerationResult(Round):
    preset: SizePreset
    generators: list[int]
    trained: int = Field(description="How many of the generators are new; the rest were stored.")
    kept: int
    skipped: list[str] = Field(description="Findings with too few labelled training images to generate.")


class CycleResult(Reply):
    embedded: int = Field(0, description="Images embedded in this cycle.")
    waiting: int = Field(0, description="Images left for the next one to embed.")
    queued: int = 0
    model_version: int | None = Field(
        None, description="The version that it stored, if the labels had changed."
    )
    comparison: Comparison | None = Field(
        None, description="What it made, against the best so far or the model in use."
    )
    serving_version: int | None
    fine_tuning: FineTuningResult | None = None
    generation: GenerationResult | None = None


class CycleOut(Reply):
    id: int
    project_id: int
    recipe: Recipe
    trigger: Trigger
    state: JobState
    progress: float = Field(description="From 0 to 1.")
    stage: str | None
    seconds_left: int | None = Field(description="Expected of a training recipe, from its pace so far.")
    error: str | None
    result: CycleResult | None
    created_at: datetime
    finished_at: datetime | None
