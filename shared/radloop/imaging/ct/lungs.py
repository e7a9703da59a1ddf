"""Finding the chest and its lungs in a CT volume, by threshold and morphology."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from radloop.imaging.ct.volume import Volume

Inside = NDArray[np.bool_]
_AIR_BELOW = -400
_STEP_MM = 2.5
# Closing takes in vessels and what lies against the pleura; the margin, the pleura itself.
_CLOSING_MM = 15
_MARGIN_MM = 4
_LEAST_ML = 50
_LEAST_WIDTH_MM = 100


# Fluid and collapse can leave this much of the cavity, above or below, with no air in it.
_BEYOND_THE_AIR_MM = 120


@dataclass(frozen=True)
class Chest:
    """Each is on one coarse grid over the whole volume."""

    lungs: Inside
    # The body's full cross-section, since an effusion or an airless lung is as dense as the wall beside it.
    whole: Inside


def find_chest(volume: Volume) -> Chest | None:
    """None if no air lies within a body, as in what is already cut out."""
    from scipy import ndimage  # slow to import

    extent = volume.spacing * volume.values.shape
    if not volume.hounsfield or extent[1:].min() < _LEAST_WIDTH_MM:
        return None
    shape = np.clip(np.rint(extent / _STEP_MM), 1, volume.values.shape).astype(int)
    step = extent / shape
    enclosed = np.zeros(shape, np.bool_)
    outline = np.zeros(shape, np.bool_)
    for at, source in enumerate(_nearest(len(volume.values), shape[0])):
        plane = np.ascontiguousarray(volume.values[source])
        tissue = cv2.resize(plane, shape[:0:-1].tolist(), interpolation=cv2.INTER_AREA) >= _AIR_BELOW
        # Opening parts the body from the table and from clothes, which enclose air too.
        parts, count = ndimage.label(ndimage.binary_opening(tissue))
        if count:
            body = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
            outline[at] = hull = _convex_hull(body)
            enclosed[at] = _pockets(body, hull) & ~tissue
    parts, _ = ndimage.label(enclosed)
    sizes = np.append(0, np.bincount(parts.ravel())[1:]) * step.prod() / 1000
    if sizes.max() < _LEAST_ML:
        return None
    lungs = (sizes >= sizes.max() / 10)[parts]  # both lungs, and no gas in the bowel
    near = ndimage.distance_transform_edt(~lungs, step) <= _CLOSING_MM
    closed = ndimage.distance_transform_edt(near, step) > _CLOSING_MM - _MARGIN_MM
    lungs = np.asarray(ndimage.binary_fill_holes(closed | lungs), np.bool_)
    outline[ndimage.distance_transform_edt(~lungs.any((1, 2)), step[0]) > _BEYOND_THE_AIR_MM] = False
    return Chest(lungs, outline | lungs)


def _convex_hull(body: Inside) -> NDArray[np.uint8]:
    corners = cv2.convexHull(cv2.findNonZero(body.view(np.uint8)))
    return np.asarray(cv2.fillConvexPoly(np.zeros(body.shape, np.uint8), corners, (1,)), np.uint8)


def _pockets(body: Inside, hull: NDArray[np.uint8]) -> Inside:
    """Its holes, and its deep bays: a tight field of view cuts a lung open. A fold of skin is shallow."""
    rim = hull > cv2.erode(hull, np.ones((3, 3), np.uint8), borderValue=(0,))
    count, pockets = cv2.connectedComponents(np.asarray(hull > body, np.uint8), connectivity=4)
    areas, mouths = (np.bincount(each.ravel(), minlength=count) for each in (pockets, pockets[rim]))
    return np.isin(pockets, 1 + np.flatnonzero(areas[1:] >= mouths[1:] ** 2 / 2))


def stretched(mask: Inside, shape: tuple[int, ...]) -> Inside:
    """To another grid over the same space."""
    if mask.shape == shape:
        return mask
    planes = (
        cv2.resize(mask[at].view(np.uint8) * 255, shape[:0:-1]) >= 128 for at in _nearest(len(mask), shape[0])
    )
    return np.stack(list(planes))


def _nearest(count: int, wanted: int) -> list[int]:
    return [int((at + 0.5) * count / wanted) for at in range(wanted)]
