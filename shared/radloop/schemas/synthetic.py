from datetime import datetime
from enum import StrEnum
from typing import Literal
from uuid import UUID

from pydantic import Field

from radloop.schemas.base import Name, Reply, Request
from radloop.schemas.cycles import Round, SizePreset
from radloop.schemas.labels import Answer
from radloop.schemas.models import Comparison, Confusion
from radloop.schemas.recipes import Recipe


class GeneratorState(StrEnum):
    CURRENT = "current"
    SUPERSEDED = "superseded"
    # An image that it trained on was held, discarded or blacked out. Its weights and its sheet are deleted.
    WITHDRAWN = "withdrawn"


class Distances(Reply):
    fid: float
    kid: float
    dinov2: float = Field(description="The Fréchet distance on DINOv2's features.")
    precision: float
    recall: float


class Check(Reply):
    fid: float
    kid: float


class GenerativeCycle(Reply):
    cycle: int = Field(description="0 is the training on the real images alone.")
    training_images: int
    grown: list[Check] = Field(description="Each measurement in the cycle.")
    control: list[Check] = Field(description="The same, for equal training on the real images alone.")
    distances: Distances = Field(description="Of the cycle's best weights.")


class GeneratorReport(Reply):
    losses: dict[str, list[float]] = Field(description="Each averaged over up to 100 equal runs of steps.")
    pixels: int = Field(description="The side at which it was trained and measured.")
    inception: str = Field(description="The weights behind FID and KID.")
    reference_images: int
    reference: Literal["validation", "training"] = Field(
        description="Training, if too few validation images are read."
    )
    distances: Distances
    floor: Distances = Field(description="Of real training images, against the same reference.")
    masks: int | None = Field(
        None, description="Supplied lung masks that it learned from. 0: rough ones, by thresholding."
    )
    cycles: list[GenerativeCycle] = Field([], description="Of a ProjectedGAN.")
    best_cycle: int | None = None


class GeneratorOut(Reply):
    id: int
    cycle_id: int
    recipe: Recipe
    preset: SizePreset
    draws: str | None = Field(description="The one class that it draws, if it does not draw them all.")
    state: GeneratorState
    seed: int
    training_images: int
    created_at: datetime
    report: GeneratorReport


class ProvenanceOut(Reply):
    generator_id: int
    source_id: UUID = Field(description="The real image that it was made from, or is nearest to.")
    target: dict[str, Answer]
    seed: int
    informativeness: float
    screened: bool = Field(
        description="False with the `smoke` and `demo` presets, which note faults and reject nothing."
    )
    faults: list[str]


class SyntheticTrial(Reply):
    """The latest model, fitted with the synthetic images, on real validation patients."""

    read: int
    unread: int = Field(description="Those that took their intended label, by `train_on_unread_synthetic`.")
    against_real: Comparison
    against_duplicates: Comparison
    won: bool = Field(description="Better than both. Otherwise the model is fitted to real images alone.")


class Agreement(Reply):
    """Between readers and intended labels."""

    read: int
    full: int = Field(description="On every finding that both speak of.")
    partial: int = Field(description="In full, or on at least one finding that was meant to be present.")


class ClassScores(Reply):
    confusion: Confusion
    accuracy: float
    precision: float | None
    recall: float
    specificity: float
    f1: float


class GrowthPoint(Reply):
    """A classifier fitted to the real images and each cycle's generated ones, unread. It never serves."""

    cycle: int
    real: int
    generated: int
    findings: dict[str, ClassScores] = Field(description="Those with enough validation patients.")


class SyntheticReport(Reply):
    waiting: int
    read: int
    rejected: int
    stopped: bool = Field(description="Whether they are kept out of the queue, having been read to no gain.")
    trial: SyntheticTrial | None
    agreement: Agreement
    growth: list[GrowthPoint]
    generators: list[GeneratorOut] = Field(description="The latest 50, newest first.")


class Generate(Request):
    finding: Name
    present: bool = Field(True, description="False takes the finding away.")
    count: int = Field(8, ge=1, le=50)
    seed: int | None = Field(
        None, ge=0, lt=2**48, description="That of the first image; the others count up from it."
    )


class Generated(Round):
    image_ids: list[UUID] = Field(description="Those that passed the screen, most informative first.")


class ContactSheet(Reply):
    image_ids: list[UUID]


class SheetVerdicts(Request):
    implausible: list[UUID] = Field([], max_length=500, description="These leave the queue and training.")
    plausible: list[UUID] = Field([], max_length=500, description="These stay, to be read one by one.")
