from pydantic import Field

from radloop.schemas.base import Reply, Request, RowProblem


class Rectangle(Request):
    x: float
    y: float
    width: float = Field(gt=0)
    height: float = Field(gt=0)


class BlackOut(Request):
    boxes: list[Rectangle] = Field(min_length=1, max_length=100)


class BoxesResult(Reply):
    imported: int
    problems: list[RowProblem] = Field(description="In a COCO file, `row` counts the annotations from 1.")
