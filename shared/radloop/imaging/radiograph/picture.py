"""A decoded image, ready to be shown or embedded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray

from radloop.imaging.radiograph.drawings import drawing_mask, without_drawings
from radloop.schemas.imaging import Drawings

PREVIEW_SIDE = 512


@dataclass(frozen=True)
class Picture:
    """`levels` is (rows, columns) uint16 at full depth, and larger is always brighter.

    `black` and `white` are the levels that the first view shows as such. `colour` is
    (rows, columns, 3) uint8, and only there when the image really has colour.
    """

    levels: NDArray[np.uint16]
    black: float
    white: float
    colour: NDArray[np.uint8] | None = None
    # `black` and `white` in the file's own values, where those are not the levels. In MONOCHROME1 they fall.
    window: tuple[float, float] | None = None
    # Anything more that a viewer should know.
    facts: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def from_samples(cls, samples: NDArray[Any]) -> "Picture":
        """From 8- or 16-bit grey or RGB that comes with no display instructions."""
        grey = cv2.cvtColor(samples, cv2.COLOR_RGB2GRAY) if samples.ndim == 3 else samples
        black, white = (0, 255) if samples.dtype == np.uint8 else _deep_range(grey)
        colour = None
        if samples.ndim == 3 and has_colour(samples):
            colour = _window(samples, black, white)
        return cls(grey.astype(np.uint16), black, white, colour)

    def grey(self) -> NDArray[np.uint8]:
        """The first view, in 8 bits."""
        return _window(self.levels, self.black, self.white)

    def rendered_png(self) -> bytes:
        return encode_png(self.grey() if self.colour is None else self.colour)

    def samples(self) -> tuple[bytes, dict[str, Any]]:
        """For a viewer that does its own windowing: raw rows from the top, and how to read them."""
        height, width = self.levels.shape
        values: NDArray[Any] = self.levels.astype("<u2", copy=False)
        black = self.black
        white = self.white
        if self.colour is not None:
            values = self.colour
            black = 0
            white = 255
        elif values.max() < 256:
            values = values.astype(np.uint8)
        layout = {
            "width": width,
            "height": height,
            "channels": 1 + 2 * (values.ndim - 2),
            "bytes": values.itemsize,
        }
        return values.tobytes(), layout | {
            "black": black,
            "white": white,
            "window": self.window or (black, white),
            **self.facts,
        }

    def rendered_jpeg(self) -> bytes:
        return bytes(imagecodecs.jpeg8_encode(self.grey() if self.colour is None else self.colour, level=92))

    @property
    def is_drawn_on(self) -> bool:
        return self.colour is not None and bool(drawing_mask(self.colour, Drawings.ANY).any())

    def preview_png(self, remove: Drawings = Drawings.OFF) -> bytes:
        """The first view, shrunk. Every encoder sees this, in training and in prediction."""
        grey = self.grey() if self.colour is None else without_drawings(self.grey(), self.colour, remove)
        if (scale := PREVIEW_SIDE / max(grey.shape)) < 1:
            height, width = (max(1, round(side * scale)) for side in grey.shape)
            return encode_png(cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA))
        return encode_png(grey)


def has_colour(rgb: NDArray[Any]) -> bool:
    return bool((rgb[..., 1:] != rgb[..., :1]).any())


def encode_png(samples: NDArray[Any]) -> bytes:
    """Pixels and nothing else. OpenCV's default settings favour speed."""
    ordered = cv2.cvtColor(samples, cv2.COLOR_RGB2BGR) if samples.ndim == 3 else samples
    return cv2.imencode(".png", ordered)[1].tobytes()


def decode_png(png: bytes) -> NDArray[Any]:
    """For PNGs that radloop wrote."""
    return imagecodecs.png_decode(png)


def look_up(table: NDArray[Any], index: NDArray[Any]) -> NDArray[Any]:
    """`table[index]`, which OpenCV does several times faster for 8 and 16 bits."""
    if index.itemsize > 2:
        return np.take(table, index)
    whole = np.zeros(256**index.itemsize, table.dtype)
    whole[: len(table)] = table
    return cv2.LUT(index, whole)


def _window(levels: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    ramp = (np.arange(int(levels.max()) + 1) - black) * (255 / (white - black))
    return look_up(np.clip(np.rint(ramp), 0, 255).astype(np.uint8), levels)


def _deep_range(grey: NDArray[Any]) -> tuple[int, int]:
    """The bits in use if the values fill most of them, else the values' own range. Neither clips."""
    low = int(grey.min())
    high = int(grey.max())
    top = (1 << max(high.bit_length(), 1)) - 1
    return (0, top) if high == low or high - low >= 0.75 * top else (low, high)
