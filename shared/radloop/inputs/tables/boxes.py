"""The boxes in a table's rows, in the units and the frame in which they were drawn."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from radloop.errors import Invalid
from radloop.inputs.tables.cells import is_blank, literal
from radloop.inputs.tables.columns import BOX_ROLES, Columns
from radloop.schemas.imports import Role, TableMapping

Size = tuple[float, float]
_NIH_SIDE = 1024
_WHOLE_IMAGE = {"fractions": 1, "percent": 100}


class DrawnBox(NamedTuple):
    finding: str  # as the table names it
    x: float
    y: float
    width: float
    height: float
    # The numbers that the whole image's width and height come to, unless they are its own pixels.
    frame: Size | None = None
    # The width and height in pixels that the drawing tool saw, if it says.
    drawn_on: Size | None = None
    degrees: float = 0  # clockwise
    about_centre: bool = True  # or about its top left corner


class BoxReader:
    def __init__(self, columns: Columns, mapping: TableMapping) -> None:
        self._columns = columns
        self._at = {role: at for at, role in columns.roles.items()}
        self._numbers = [self._at[role] for role in (*BOX_ROLES, Role.BOX) if role in columns.box_layout]
        self._has_commas = any("," in line.cells[at] for at in self._numbers for line in columns.sheet.lines)
        self._lists = columns.all(Role.FINDINGS)
        self._side = mapping.side or (_NIH_SIDE if columns.is_nih_boxes else None)
        self._regions = [
            at for at in self._lists if any("{" in line.cells[at] for line in columns.sheet.lines)
        ]
        self.has_boxes = bool(self._numbers or self._regions) and any(
            self.has_box(line.cells) for line in columns.sheet.lines
        )
        self._implied = [] if self._lists else self._implied_finding()
        self.units = mapping.units or ("fractions" if self.has_boxes and self._all_within_one() else "pixels")

    def check(self) -> None:
        """Raises unless the table can be imported as boxes."""
        if not self.has_boxes and not self._numbers:
            raise self._columns.refusal(
                "The table has no boxes. It needs x, y, width, height or x_min, y_min, x_max, y_max."
            )
        if not self._lists and not self._implied:
            raise self._columns.refusal(
                "No column names each box's finding. Map one to `findings`, or map the column that is 1 for a box "
                "to its finding, as in `Target=FINDING`."
            )

    def has_box(self, cells: list[str]) -> bool:
        return any(not is_blank(cells[at]) for at in self._numbers) or any(
            '"width"' in cells[at] or '"points"' in cells[at] for at in self._regions
        )

    def read(self, cells: list[str]) -> list[DrawnBox]:
        """Raises `Invalid` if the row's box cannot be understood."""
        if not self.has_box(cells):
            return []
        try:
            boxes = list(self._in_columns(cells) if self._numbers else self._in_regions(cells))
            if all(
                min(box.width, box.height) > 0 and math.isfinite(sum(box[1:5]) + box.degrees) for box in boxes
            ):
                return boxes
        except (ValueError, TypeError, KeyError, OverflowError):
            pass
        shown = " ".join(cells[at] for at in self._numbers or self._lists)[:100]
        raise Invalid(f"The box {shown!r} is not four numbers that enclose an area.")

    def _all_within_one(self) -> bool:
        for line in self._columns.sheet.lines:
            try:
                if self._numbers and self.has_box(line.cells) and max(self._place(line.cells)) > 1.001:
                    return False
            except (ValueError, TypeError, OverflowError, Invalid):
                continue
        return bool(self._numbers)

    def _place(self, cells: list[str]) -> tuple[float, float, float, float]:
        """x, y, width and height."""
        layout = self._columns.box_layout
        if Role.BOX in layout:
            content = literal(cells[self._at[Role.BOX]])
            parts = content.replace(",", " ").split() if isinstance(content, str) else content
            x, y, width, height = map(float, parts)
            return x, y, width, height
        given = {role: _number(cells[self._at[role]], self._has_commas) for role in layout}
        if Role.X_MAX in layout:
            x, y = given[Role.X], given[Role.Y]
            return x, y, given[Role.X_MAX] - x, given[Role.Y_MAX] - y
        width, height = given[Role.WIDTH], given[Role.HEIGHT]
        if Role.X_CENTRE in layout:
            return given[Role.X_CENTRE] - width / 2, given[Role.Y_CENTRE] - height / 2, width, height
        return given[Role.X], given[Role.Y], width, height

    def _in_columns(self, cells: list[str]) -> Iterator[DrawnBox]:
        def optional(role: Role) -> float:
            cell = cells[self._at[role]] if role in self._at else ""
            return 0 if is_blank(cell) else _number(cell, self._has_commas)

        size = optional(Role.IMAGE_WIDTH), optional(Role.IMAGE_HEIGHT)
        drawn_on = (
            (self._side, self._side) if self._side else size if 0 < min(size) <= max(size) < 1e9 else None
        )
        whole = _WHOLE_IMAGE.get(self.units)
        columns = self._columns
        names = [name for at in self._lists for name in columns.vocabulary.names_in(cells[at])]
        for name in names or self._implied:
            frame = (whole, whole) if whole else drawn_on
            yield DrawnBox(name, *self._place(cells), frame, drawn_on, optional(Role.ROTATION))
        if self._lists and not names:
            raise Invalid("The box names no finding.")

    def _implied_finding(self) -> list[str]:
        """Of a table that has no column of names."""
        columns = self._columns
        for candidates in (set(columns.findings.values()), columns.vocabulary.findings):
            if len(candidates) == 1:
                return list(candidates)
        return []

    def _in_regions(self, cells: list[str]) -> Iterator[DrawnBox]:
        """Label Studio's are in per cent, and turn about their corner."""
        for at in self._regions:
            regions: Any = literal(cells[at])
            for region in regions if isinstance(regions, list) else []:
                if "points" in region:
                    xs, ys = zip(*region["points"], strict=True)
                    place = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
                elif "width" in region and "keypointlabels" not in region:
                    place = [region[key] for key in ("x", "y", "width", "height")]
                else:
                    continue
                size = [float(region.get(key) or 0) for key in ("original_width", "original_height")]
                x, y, width, height = map(float, place)
                for name in (
                    region.get("rectanglelabels") or region.get("polygonlabels") or region.get("labels") or []
                ):
                    drawn_on = (size[0], size[1]) if min(size) > 0 else None
                    degrees = float(region.get("rotation") or 0)
                    yield DrawnBox(
                        str(name), x, y, width, height, (100, 100), drawn_on, degrees, about_centre=False
                    )


def _number(text: str, has_commas: bool) -> float:
    """In a table that has commas, 1,024 and 1.024 could each be a decimal or over a thousand."""
    if has_commas and re.fullmatch(r"[1-9][.,]\d{3}", text):
        raise Invalid(f"{text} could be a decimal or over a thousand. Write the numbers with points alone.")
    return float(text.replace(",", "."))
