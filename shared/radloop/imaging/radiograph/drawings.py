"""Coloured lines that someone has drawn on a film, such as a vet's heart score: found in HSV, and painted out."""

import cv2
import numpy as np
from numpy.typing import NDArray

from radloop.schemas.imaging import Drawings

# OpenCV's hue runs to 180. Green takes in lime and sea green.
_HUES = {Drawings.GREEN: (33, 88), Drawings.ANY: (0, 180)}
_LEAST_SATURATION = 50
_LEAST_CHROMA = 25
# Saturation over more of the film than this is a tint, as in a photograph of a light box.
_TINT = 0.25


def drawing_mask(colour: NDArray[np.uint8], which: Drawings) -> NDArray[np.bool_]:
    """Widened, to take in a line's soft edge and JPEG's halo. `colour` is RGB."""
    hue, saturation, value = cv2.split(cv2.cvtColor(colour, cv2.COLOR_RGB2HSV))
    chroma = saturation.astype(np.uint16) * value // 255
    coloured = (saturation >= _LEAST_SATURATION) & (chroma >= _LEAST_CHROMA)
    if (
        saturation >= _LEAST_SATURATION
    ).mean() > _TINT and coloured.any():  # only what stands out from the tint, in hue or in strength
        turn = np.abs(hue.astype(np.int16) - int(np.median(hue[coloured])))
        coloured &= (np.minimum(turn, 180 - turn) > 15) | (
            chroma > 2 * np.median(chroma[coloured]) + _LEAST_CHROMA
        )
    low, high = _HUES[which]
    reach = 2 * (2 + max(colour.shape) // 1500) + 1
    found = (coloured & (hue >= low) & (hue <= high)).astype(np.uint8)
    return np.asarray(
        cv2.dilate(found, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (reach, reach))), np.bool_
    )


def without_drawings(
    grey: NDArray[np.uint8], colour: NDArray[np.uint8], which: Drawings
) -> NDArray[np.uint8]:
    """No pixel outside the mask changes."""
    if which == Drawings.OFF:
        return grey
    return np.asarray(
        cv2.inpaint(grey, drawing_mask(colour, which).view(np.uint8), 3, cv2.INPAINT_TELEA), np.uint8
    )
