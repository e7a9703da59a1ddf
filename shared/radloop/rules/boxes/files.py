"""Reading box files: NIH's, other tables with the same content, and COCO."""

from dataclasses import dataclass

from pydantic import BaseModel, PositiveFloat, ValidationError

from radloop.errors import Invalid
from radloop.inputs.label_table import FILE_HEADINGS, FINDINGS_HEADINGS, NOTHING_FOUND, find_column
from radloop.inputs.spreadsheets import read_sheet
from radloop.schemas.base import RowProblem
from radloop.schemas.boxes import Rectangle

Size = tuple[float, float]
_NIH_SIZE = (1024, 1024)
_NIH_NAMES = {"Infiltrate": "Infiltration"}  # its box file and its label file spell this differently


@dataclass(frozen=True)
class BoxRow:
    number: int
    file: str
    finding: str
    box: Rectangle
    drawn_on: Size | None  # the width and height that the coordinates refer to, if not the image's own


def read_boxes(data: bytes) -> tuple[list[BoxRow], list[RowProblem]]:
    plain = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    return _coco(plain) if plain.startswith((b"{", b"[")) else _table(data)


def _table(data: bytes) -> tuple[list[BoxRow], list[RowProblem]]:
    sheet = read_sheet(
        data,
        lambda cells: _columns(cells) is not None,
        "columns for the file and the finding, and either x, y, width, height or x_min, y_min, x_max, y_max",
    )
    columns = _columns(sheet.header) or []
    is_nih = _nih_column(sheet.header) is not None
    by_corners = find_column(sheet.header, ["xmax"]) == columns[4]
    rows = []
    problems = []
    for number, cells in sheet.rows:
        file, finding, *texts = [cells[at] if at < len(cells) else "" for at in columns]
        if cells == sheet.header or (not any(texts) and finding.casefold() in ("", *NOTHING_FOUND)):
            continue
        try:
            x, y, width, height = (_number(text) for text in texts)
            box = Rectangle(x=x, y=y, width=width - x * by_corners, height=height - y * by_corners)
            if any(cells[max(len(sheet.header), columns[-1] + 1) :]):
                raise Invalid("The row has more cells than the header.")
        except (ValueError, Invalid) as error:
            cause = f"The box {' '.join(texts)!r} is not four numbers that enclose an area."
            reason = str(error) if isinstance(error, Invalid) else cause
            problems.append(RowProblem(row=number, file=file or None, reason=reason))
            continue
        name = _NIH_NAMES.get(finding.title(), finding) if is_nih else finding
        rows.append(BoxRow(number, file, name, box, _NIH_SIZE if is_nih else None))
    return rows, problems


def _columns(header: list[str]) -> list[int] | None:
    """Where the file, the finding and the four numbers are."""
    if (first := _nih_column(header)) is not None:
        numbers: list[int | None] = list(range(first, first + 4))
    else:
        spellings = (["x", "xmin"], ["y", "ymin"], ["width", "w"], ["height", "h"])
        if find_column(header, ["xmax"]) is not None:
            spellings = (["xmin"], ["ymin"], ["xmax"], ["ymax"])
        numbers = [find_column(header, names) for names in spellings]
    found = [
        find_column(header, FILE_HEADINGS),
        find_column(header, (*FINDINGS_HEADINGS, "classname")),
        *numbers,
    ]
    return None if None in found else [at for at in found if at is not None]


def _nih_column(header: list[str]) -> int | None:
    return find_column(header, ["bboxx", "bboxxywh"]) if any("[" in cell for cell in header) else None


def _number(text: str) -> float:
    """A comma is a decimal mark. Where it could also separate thousands, as in 1,024, that is refused."""
    whole, comma, fraction = text.partition(",")
    if comma and len(fraction) == 3 and len(whole) == 1 and whole != "0":
        raise Invalid(
            f"{text} could be a decimal or over a thousand. Write it with a point, or without a comma."
        )
    return float(text.replace(",", "."))


class _CocoImage(BaseModel):
    id: int | str
    file_name: str
    width: PositiveFloat | None = None
    height: PositiveFloat | None = None


class _CocoCategory(BaseModel):
    id: int | str
    name: str


class _CocoAnnotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: list[float] = []


class _Coco(BaseModel):
    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoAnnotation]


def _coco(data: bytes) -> tuple[list[BoxRow], list[RowProblem]]:
    try:
        coco = _Coco.model_validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(f"This is not a COCO file: {'.'.join(map(str, first['loc']))} {first['msg']}") from None
    images = {str(image.id): image for image in coco.images}
    names = {str(category.id): category.name for category in coco.categories}
    rows = []
    problems = []
    for number, annotation in enumerate(coco.annotations, 1):
        try:
            image = images[str(annotation.image_id)]
            finding = names[str(annotation.category_id)]
            x, y, width, height = annotation.bbox
            box = Rectangle(x=x, y=y, width=width, height=height)
        except KeyError:
            problems.append(RowProblem(row=number, reason="Its image or category is not listed in the file."))
        except ValueError:
            problems.append(
                RowProblem(row=number, reason="Its bbox is not four numbers that enclose an area.")
            )
        else:
            size = (image.width, image.height) if image.width and image.height else None
            rows.append(BoxRow(number, image.file_name, finding, box, size))
    return rows, problems
