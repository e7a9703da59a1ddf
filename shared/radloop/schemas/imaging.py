from enum import StrEnum
from uuid import UUID

from pydantic import Field

from radloop.schemas.base import Reply


class Drawings(StrEnum):
    """Which coloured lines are painted out."""

    OFF = "off"
    GREEN = "green"
    ANY = "any"


class HeaderField(StrEnum):
    """What a project can choose to keep from DICOM headers."""

    AGE_BAND = "age_band"
    SEX = "sex"
    SITE = "site"
    MANUFACTURER = "manufacturer"
    YEAR = "year"


class ViewOut(Reply):
    """What a viewer needs besides the pixels."""

    id: UUID
    view: str | None
    synthetic: bool
    spacing: list[float] | None = Field(description="Millimetres between rows, then between columns.")
    frames: int
    slice_spacing: float | None = Field(description="In millimetres. Only a volume has one.")
