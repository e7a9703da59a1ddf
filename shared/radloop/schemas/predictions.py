from pydantic import Field

from radloop.schemas.base import Reply


class Prediction(Reply):
    file: str
    probabilities: dict[str, float] | None = None
    uncertainty: float | None = Field(None, description="`epistemic` + `aleatoric`, averaged over findings.")
    epistemic: float | None = None
    aleatoric: float | None = None
    error: str | None = Field(None, description="Why this file has no prediction.")


class Predictions(Reply):
    model_version: int
    thresholds: dict[str, float] = Field(
        description="A probability from here up calls the finding present. Empty if no file could be scored."
    )
    results: list[Prediction]
