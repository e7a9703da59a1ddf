"""What converters leave undone in a volume file. Each correction leaves a note."""

from dataclasses import replace

import numpy as np

from radloop.imaging.ct.instances import Plane
from radloop.imaging.ct.stacking import stack_planes
from radloop.imaging.ct.volume import Volume

_USUAL_INTERCEPT = -1024
_SAMPLE_VOXELS = 200_000


def corrected(volume: Volume) -> Volume:
    volume = _without_shear(_in_hounsfield(volume))
    if volume.hounsfield:
        return volume
    return volume.noting("It is not in Hounsfield units, so no lungs were found, and all of it is used.")


def _in_hounsfield(volume: Volume) -> Volume:
    """A scanner's stored values put air near 0 and soft tissue near 1,024, with nothing where lung would be."""
    step = max(1, round((volume.values.size / _SAMPLE_VOXELS) ** (1 / 3)))
    sample = volume.values[::step, ::step, ::step]

    def share(low: int, high: int) -> float:
        return float(((sample >= low) & (sample <= high)).mean())

    air_and_lung, between, soft_tissue = share(-30, 300), share(450, 750), share(870, 1170)
    if share(-950, -200) > 0.01 or min(air_and_lung, soft_tissue) < max(0.1, 2 * between):
        return volume
    values = np.maximum(volume.values, np.int16(-(2**15) - _USUAL_INTERCEPT)) + np.int16(_USUAL_INTERCEPT)
    return replace(volume, values=values, hounsfield=True).noting(
        "Its values were the scanner's stored ones, so 1,024 was taken off to give Hounsfield units."
    )


def _without_shear(volume: Volume) -> Volume:
    """A tilted gantry leaves slices that do not lie straight above one another."""
    _, row_spacing, column_spacing = volume.spacing
    across, down, step, origin = volume.affine[:3].T
    directions = np.array([across / column_spacing, down / row_spacing])
    drift = directions @ step * (len(volume.values) - 1) / [column_spacing, row_spacing]  # in pixels
    if np.abs(drift).max() <= 0.25:
        return volume
    grid = [*volume.values.shape[1:], row_spacing, column_spacing, *directions.ravel()]
    planes = [
        Plane(grid, origin + at * step, np.ascontiguousarray(plane)) for at, plane in enumerate(volume.values)
    ]
    straight = stack_planes(planes)
    return replace(volume, values=straight.values, affine=straight.affine).noting(*straight.notes)
