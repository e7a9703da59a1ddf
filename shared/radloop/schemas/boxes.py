from pydantic import Field

from radloop.schemas.base import Request


class Rectangle(Request):
    x: float
    y: float
    width: float = Field(gt=0)
    height: float = Field(gt=0)


class BlackOut(Request):
    boxes: list[Rectangle] = Field(min_length=1, max_length=100)


class ImportedBox(Rectangle):
    """In stored pixels, from the top left corner."""

    finding: str
    reader: str | None = Field(description="As the file names them.")
