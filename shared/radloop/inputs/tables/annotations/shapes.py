from collections.abc import Sequence


def enclosing_box(xs: Sequence[float], ys: Sequence[float]) -> list[float] | None:
    """x, y, width and height around these points, if there are any."""
    return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)] if xs else None
