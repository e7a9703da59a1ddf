from radloop.errors import Invalid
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
