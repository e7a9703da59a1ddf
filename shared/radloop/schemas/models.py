from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from radloop.schemas.base import Reply, Request
from radloop.schemas.imaging import Drawings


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

    @property
    def as_change(self) -> str:
        return f"{self.value:+.3f} AUC, 95% interval {self.low:+.3f} to {self.high:+.3f}"


class Regression(Reply):
    """A finding on which a model is clearly worse."""

    finding: str
    against: int | None = Field(description="The version that it was compared with, if it was one.")
    difference: Estimate


class Comparison(Reply):
    outcome: Outcome = Field(description="`worse` also if that is so on only one finding.")
    difference: Estimate | None = Field(description="In macro AUC, on the same validation patients.")
    against: int | None = Field(None, description="The version that it was compared with, if it was one.")
    worse_on: list[Regression] = Field(default_factory=list)

    @property
    def why_worse(self) -> str:
        losses = [
            f"on {each.finding} than version {each.against} ({each.difference.as_change})"
            for each in self.worse_on
        ]
        if self.difference and self.difference.high < 0:
            losses.insert(0, f"overall than version {self.against} ({self.difference.as_change})")
        return f"clearly worse on validation {'; and '.join(losses)}"


class Trend(Reply):
    """What the latest labels have done for one finding's validation AUC."""

    finding: str
    outcome: Literal["rising", "plateau", "falling", "unclear", "too_few_positives"]
    difference: Estimate | None
    from_labels: int
    to_labels: int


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
    accuracy: float | None
    f1: float | None
    roc: list[tuple[float, float]] | None = Field(description="False and true positive rates.")


class ClassAgreement(Reply):
    """Between the label and the likeliest class. Each patient counts once."""

    kappa: Estimate
    accuracy: Estimate
    majority_accuracy: float = Field(description="Of always naming the commonest class.")


class Metrics(Reply):
    images: int
    patients: int
    macro_auc: Estimate | None
    findings: dict[str, FindingMetrics]
    classes: ClassAgreement | None = Field(
        None, description="In a multi-class project, from ten patients on."
    )

    @property
    def coverage(self) -> str | None:
        """A macro AUC over a few findings must not pass for one over all."""
        scored = sum(each.auc is not None for each in self.findings.values())
        if not 0 < scored < len(self.findings):
            return None
        return f"Macro AUC covers only {scored} of the {len(self.findings)} findings; the rest have too few patients."


class ModelOut(Reply):
    version: int
    cycle_id: int
    created_at: datetime
    serving: bool
    pinned: bool
    encoder: dict[str, Any] = Field(description="The encoder, its weights' checksum and the preprocessing.")
    seed: int
    training_labels: int = Field(description="Of real images.")
    synthetic_labels: int = Field(
        description="Synthetic images beside them; none unless they won their trial."
    )
    remove_drawings: Drawings
    sha256: str
    metrics: Metrics = Field(description="As measured when the version was stored.")
    comparison: Comparison | None = Field(description="With the best versions so far, when it was stored.")


class VersionComparison(Comparison):
    version: int
    against: int
    metrics: Metrics
    other_metrics: Metrics


class Pin(Request):
    version: int | None = Field(ge=1, le=2**31, description="None lets cycles choose again.")
    based_on: int | None = Field(
        None,
        description="The version that you saw pinned, or 0 for none. If that has changed, the reply is 409.",
    )


class FinalReport(Reply):
    """On the test split, with the thresholds that were fixed when the model was fitted."""

    number: int = Field(
        description="Which report this is. Only the first is unbiased: later models may have been chosen "
        "with the test results in mind."
    )
    version: int
    user: str
    created_at: datetime
    metrics: Metrics
    by_view: dict[str, Metrics]


class Gain(Reply):
    """What selection has gained, judged against the share of each batch that is drawn at random."""

    outcome: Literal["too_early", "better", "worse", "no_clear_difference"]
    random_reads: int
    selected_reads: int
    difference: Estimate | None = Field(
        description="In validation macro AUC, from equally many reads of each kind."
    )
    positives_when_random: float | None = Field(description="Findings marked present, for each read.")
    positives_when_selected: float | None


class CurvePoint(Reply):
    """A version, scored on today's validation images so that the points can be compared."""

    version: int
    training_labels: int
    macro_auc: Estimate | None
