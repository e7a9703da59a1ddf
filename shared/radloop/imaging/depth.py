"""Stored pixel values, whatever their type in the file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from radloop.inputs.errors import Unreadable


def to_16_bits(values: NDArray[Any]) -> NDArray[np.uint16]:
    """Signed, 32-bit or floating-point values: shifted if they fit, else scaled."""
    if not np.isfinite(values).all():
        raise Unreadable("The pixels include values that are not finite numbers.")
    shifted = values.astype(np.float64) - float(values.min())
    if (span := shifted.max()) > 65535 or (span and values.dtype.kind == "f"):
        shifted *= 65535 / span
    levels: NDArray[np.uint16] = np.rint(shifted).astype(np.uint16)
    return levels
