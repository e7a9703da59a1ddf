from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import Field

from radloop.schema import Reply


class Outcome(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    NO_CLEAR_DIFFERENCE = "no_clear_difference"
    TOO_FEW_POSITIVES = "too_few_positives"


class Estimate(Reply):
    """With a 95% interval from a bootstrap over patients."""

    value: float
    low: float
    high: float


class Comparison(Reply):
    outcome: Outcome
    difference: Estimate | None = Field(description="In macro AUC, on the same validation patients.")


class Confusion(Reply):
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int


class FindingMetrics(Reply):
    """All but the counts are None while too few patients have, or lack, the finding."""

    positives: int
    negatives: int
    auc: Estimate | None
    average_precision: Estimate | None
    threshold: float | None = Field(description="Fixed on training data, when the model was fitted.")
    confusion: Confusion | None
    sensitivity: Estimate | None
    specificity: Estimate | None
    ppv: Estimate | None
    f1: float | None
    roc: list[tuple[float, float]] | None = Field(description="False and true positive rates.")


class Metrics(Reply):
    """On the validation split. Test images are never scored here."""

    images: int
    patients: int
    macro_auc: Estimate | None
    findings: dict[str, FindingMetrics]


class ModelOut(Reply):
    version: int
    cycle_id: int
    created_at: datetime
    serving: bool
    encoder: dict[str, Any] = Field(description="The encoder, its weights' checksum and the preprocessing.")
    seed: int
    training_labels: int
    sha256: str
    metrics: Metrics = Field(description="As measured when the version was stored.")
    comparison: Comparison | None


class CurvePoint(Reply):
    """A version, scored on today's validation images so that the points can be compared."""

    version: int
    training_labels: int
    macro_auc: Estimate | None
