"""Sample sheets: generated images, each under the real one that it came from or is nearest to."""

from collections.abc import Sequence

import cv2
import numpy as np

from radloop_worker.learning.arrays import Grey
from radloop_worker.learning.backbone import square

COLUMNS = 8
_SIDE = 160


def sample_sheet(rows: Sequence[tuple[str, Sequence[Grey]]]) -> Grey:
    """Each row has a caption, in plain ASCII."""
    lines = []
    for caption, images in rows:
        line = np.zeros((_SIDE + 24, COLUMNS * _SIDE), np.uint8)
        cv2.putText(line, caption, (4, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (220,), 1, cv2.LINE_AA)
        for at, image in enumerate(images[:COLUMNS]):
            line[24:, at * _SIDE : (at + 1) * _SIDE] = square(image, _SIDE)
        lines.append(line)
    return np.vstack(lines)
