import cmath
import math

from radloop.errors import Invalid
from radloop.inputs.limits import ASPECT_TOLERANCE
from radloop.inputs.tables.boxes import DrawnBox
from radloop.schemas.boxes import Rectangle

# A box may be drawn a little over the edge. Further out, it is on another scale or another image.
_OVERHANG = 0.05


def fit_inside(box: Rectangle, width: int, height: int) -> tuple[float, float, float, float]:
    """x, y, width and height, cut to the image and rounded to a hundredth of a pixel."""
    left = max(box.x, 0)
    top = max(box.y, 0)
    right = min(box.x + box.width, width)
    bottom = min(box.y + box.height, height)
    lost = max((box.width - (right - left)) / width, (box.height - (bottom - top)) / height)
    if lost > _OVERHANG or right - left < 0.01 or bottom - top < 0.01:
        raise Invalid(f"The box lies outside the image, which is {width} x {height} pixels.")
    x, y, across, down = (round(float(number), 2) for number in (left, top, right - left, bottom - top))
    return x, y, across, down


def in_stored_pixels(box: DrawnBox, width: int, height: int) -> tuple[float, float, float, float]:
    """A turned box becomes the upright one around it."""
    drawn_width, drawn_height = box.drawn_on or (width, height)
    # Only a square copy may have been stretched. Any other shape is of another image, or a turned or cropped one.
    if (
        drawn_width != drawn_height
        and abs(drawn_width / drawn_height / (width / height) - 1) > ASPECT_TOLERANCE
    ):
        raise Invalid(
            f"It was drawn on {drawn_width:g} x {drawn_height:g} pixels, which is not the shape of its "
            f"{width} x {height} image. One of them may have been turned or cropped."
        )
    across, down = (drawn_width / box.frame[0], drawn_height / box.frame[1]) if box.frame else (1, 1)
    corner = complex(box.x * across, box.y * down)
    size = complex(box.width * across, box.height * down)
    pivot = corner + size / 2 if box.about_centre else corner
    turn = cmath.rect(1, math.radians(box.degrees))
    corners = [pivot + (corner + offset - pivot) * turn for offset in (0, size.real, size.imag * 1j, size)]
    xs = [each.real * width / drawn_width for each in corners]
    ys = [each.imag * height / drawn_height for each in corners]
    upright = Rectangle.model_construct(
        x=min(xs), y=min(ys), width=max(xs) - min(xs), height=max(ys) - min(ys)
    )
    if min(size.real, size.imag) < 1:
        raise Invalid(
            "The box is under one pixel wide or high. If its numbers are fractions, say so with `units`."
        )
    return fit_inside(upright, width, height)
