"""Images' metadata fields."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from uuid import UUID

from sqlalchemy import ColumnElement, delete, exists, false, func, or_, select
from sqlalchemy.orm import Session

from radloop.errors import Invalid
from radloop.platform.database.engine import insert_new, rows_among
from radloop.tables.fields import ImageField
from radloop.tables.images import Image

Fields = dict[str, str | float]
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


def fields_of_images(db: Session, image_ids: Iterable[UUID]) -> dict[UUID, Fields]:
    query = select(ImageField.image_id, ImageField.name, ImageField.text, ImageField.number)
    found: dict[UUID, Fields] = defaultdict(dict)
    for image_id, name, text, number in rows_among(
        db, query.order_by(ImageField.name), ImageField.image_id, image_ids
    ):
        found[image_id][name] = (text or "") if number is None else int(number) if number % 1 == 0 else number
    return found


def set_fields(
    db: Session,
    project_id: int,
    fields: Mapping[UUID, Mapping[str, str | float | None]],
    *,
    replace: bool = True,
) -> None:
    """None removes a field."""
    rows = []
    removed = defaultdict(list)
    for image_id, values in fields.items():
        for name, value in values.items():
            if value is None:
                removed[name].append(image_id)
            else:
                text, number = (value, None) if isinstance(value, str) else (None, value)
                rows.append(
                    {
                        "image_id": image_id,
                        "name": name,
                        "project_id": project_id,
                        "text": text,
                        "number": number,
                    }
                )
    insert_new(db, ImageField, rows, else_set=("text", "number") if replace else ())
    for name, image_ids in removed.items():
        db.execute(delete(ImageField).where(ImageField.name == name, ImageField.image_id.in_(image_ids)))


def field_names(db: Session, project_id: int) -> list[str]:
    return sorted(db.scalars(select(ImageField.name).where(ImageField.project_id == project_id).distinct()))


def field_condition(db: Session, project_id: int, condition: str) -> ColumnElement[bool]:
    """Of an image, from text such as `sex=F` or `age>=60`."""
    if not (parts := re.fullmatch(r"([^=<>]+)(=|[<>]=?)(.*)", condition)):
        raise Invalid(f"{condition!r} is not a field, then =, <, <=, > or >=, and a value.")
    name, comparison, value = map(str.strip, parts.groups())
    names = field_names(db, project_id)
    if not (meant := [each for each in names if each.casefold() == name.casefold()]):
        raise Invalid(f"There is no field {name!r}. This project has: {', '.join(names) or 'none'}.")
    number = float(value) if re.fullmatch(r"-?\d{1,15}(\.\d+)?", value) else None
    if comparison == "=":
        same_number = false() if number is None else ImageField.number == number
        holds = or_(func.lower(ImageField.text) == func.lower(value), same_number)
    elif number is None:
        raise Invalid(f"{comparison} needs a number, and {value!r} is none.")
    else:
        holds = _COMPARISONS[comparison](ImageField.number, number)
    return exists().where(ImageField.image_id == Image.id, ImageField.name.in_(meant), holds)
