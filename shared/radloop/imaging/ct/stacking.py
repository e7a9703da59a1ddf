"""Slices into a volume: ordered along their normal, and resampled where they do not lie on one grid."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import cv2
import numpy as np
from pydicom.dataset import Dataset

from radloop.imaging.ct.instances import Plane, depth, slices_of
from radloop.imaging.ct.volume import Volume, Voxels, check_volume_size
from radloop.inputs.errors import Unreadable

_SAME_PLACE_MM = 0.01
# Of the usual gap. Positions are written with few decimals.
_EVEN = 0.1
# A wider gap could hide a lesion, and interpolation would draw healthy lung over it.
_WIDEST_GAP_MM = 10.5
_WIDEST_GAP_RATIO = 5.5
_AIR = -1000


def stack(datasets: Iterable[Dataset]) -> Volume:
    """The datasets share one grid."""
    found: list[Plane] = []
    for dataset in datasets:
        found += slices_of(dataset)
        check_volume_size(len(found), *found[0].hounsfield.shape)
    return stack_planes(found)


def stack_planes(found: list[Plane]) -> Volume:
    """It empties the list, so that the slices are held only once."""
    grid = found[0].grid
    found.sort(key=lambda each: depth(grid, each.position))
    positions = [found[0].position]
    planes = [found[0].hounsfield]
    depths_of = defaultdict(list, {found[0].acquisition: [depth(grid, positions[0])]})
    for _, position, plane, acquisition in found[1:]:
        if depth(grid, position - positions[-1]) > _SAME_PLACE_MM:
            depths_of[acquisition].append(depth(grid, position))
            positions.append(position)
            planes.append(plane)
        elif not np.array_equal(plane, planes[-1]):
            raise Unreadable(
                "Different slices lie at the same position, as when a series holds several phases. "
                "Export each phase as a series of its own."
            )
    found.clear()
    _check_one_pass(depths_of.values())
    if len(planes) < 2:
        raise Unreadable("The series has only one slice with this orientation and size, so it is no volume.")

    across = np.array(grid[4:7])
    down = np.array(grid[7:10])
    offsets = np.array(positions) - positions[0]
    depths = offsets @ np.cross(across, down)
    notes = []
    shifts = np.stack([offsets @ across / grid[3], offsets @ down / grid[2]], 1)  # in pixels
    corner = np.zeros(2)
    if np.abs(shifts).max() > 0.25:
        corner = _untilt(planes, shifts)
        notes.append("its gantry tilt was undone")
    gaps = np.diff(depths)
    if is_even(depths.tolist()):
        values = np.stack(planes)
        step = gaps.mean()
    else:
        step = float(np.quantile(gaps, 0.5, method="lower"))
        if gaps.max() > min(_WIDEST_GAP_MM, _WIDEST_GAP_RATIO * step) and gaps.max() > 1.5 * step:
            raise Unreadable(
                f"Slices are missing: there is a gap of {gaps.max():.1f} mm, where most are {step:.1f} mm. "
                "Send the rest of the series."
            )
        values = _evened(planes, depths, step)
        notes.append(f"gaps of {gaps.min():.1f} to {gaps.max():.1f} mm were evened to {step:.1f} mm")
    affine = np.eye(4)
    affine[:3, :3] = np.stack([across * grid[3], down * grid[2], np.cross(across, down) * step], 1)
    affine[:3, 3] = positions[0] + affine[:3, :2] @ corner
    volume = Volume(values, affine).canonical()
    return volume.noting(f"Resampled: {', and '.join(notes)}.") if notes else volume


def _check_one_pass(acquisitions: Iterable[list[float]]) -> None:
    """Each has its slices' depths, in order. A stepping scanner's acquisitions follow one another."""
    for earlier, later in pairwise(sorted(each for each in acquisitions if len(each) > 1)):
        if later[1] < earlier[-1] and later[0] < earlier[-2]:
            raise Unreadable(
                "The series holds two acquisitions that overlap, so its slices are not one volume. "
                "Export each as a series of its own."
            )


def is_even(depths: Sequence[float]) -> bool:
    """Whether two or more slices lie as if none were missing between them."""
    ordered = np.sort(depths)
    even = np.linspace(ordered[0], ordered[-1], len(ordered))
    return len(ordered) > 1 and bool(np.abs(ordered - even).max() <= _EVEN * (even[1] - even[0]))


def _untilt(planes: list[Voxels], shifts: np.typing.NDArray[np.float64]) -> np.typing.NDArray[np.float64]:
    """In place, into a frame that holds them all. Returns its corner, in the first slice's pixels."""
    corner: np.typing.NDArray[np.float64] = np.floor(shifts.min(0).round(2))
    columns, rows = (np.ceil((shifts.max(0) - corner).round(2)) + planes[0].shape[::-1]).astype(int).tolist()
    if rows * columns > 3 * planes[0].size:
        raise Unreadable("Its slices do not lie above one another. Check their Image Position (Patient).")
    check_volume_size(len(planes), rows, columns)
    for at, shift in enumerate(shifts - corner):
        move = np.hstack([np.eye(2), shift[:, None]])
        planes[at] = np.asarray(
            cv2.warpAffine(planes[at], move, (columns, rows), borderValue=(_AIR,)), np.int16
        )
    return corner


def _evened(planes: list[Voxels], depths: np.typing.NDArray[np.float64], step: float) -> Voxels:
    count = round(depths[-1] / step) + 1
    check_volume_size(count, *planes[0].shape)
    values = np.empty((count, *planes[0].shape), np.int16)
    for at, place in enumerate(np.interp(step * np.arange(count), depths, np.arange(len(depths)))):
        below = min(int(place), len(planes) - 2)
        values[at] = cv2.addWeighted(planes[below], below + 1 - place, planes[below + 1], place - below, 0)
    return values
