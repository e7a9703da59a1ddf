from datetime import datetime
from typing import Literal

from pydantic import Field

from radloop.schemas.base import Reply


class Agreement(Reply):
    finding: str
    images: int = Field(description="Those with an answer from two readers or more.")
    agreed: float | None = Field(description="The share of pairs of readers that gave the same answer.")
    kappa: float | None = Field(
        description="None when every answer is the same, so that chance explains it all."
    )
    method: Literal["cohen", "fleiss"] = Field(description="Cohen's when only two readers are involved.")


class Throughput(Reply):
    reader: str
    reads: int
    reads_last_7_days: int
    median_seconds: float | None
    reads_per_hour: float | None = Field(
        description="Of reading time. A read counts as five minutes at most."
    )
    last_read_at: datetime


class TeamReport(Reply):
    agreement: list[Agreement]
    readers: list[Throughput]
