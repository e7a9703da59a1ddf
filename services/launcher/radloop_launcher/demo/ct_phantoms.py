"""Drawn chest CT volumes, each with one of five patterns of tuberculosis. They are of nobody."""

import numpy as np
from numpy.typing import NDArray

from radloop.imaging.ct.volume import Volume
from radloop.schemas.projects import PRESETS, Preset

PATTERNS: tuple[str, ...] = tuple(PRESETS[Preset.TUBERCULOSIS]["findings"])
_FIELD_MM = (280, 280, 340)
_TISSUE = 40
_LUNG = -850
_BONE = 600
Field = NDArray[np.float32]


def make_ct_phantom(seed: int, shape: tuple[int, int, int] = (70, 112, 136)) -> tuple[Volume, str]:
    """The heart lies to the patient's left, and the lesions favour the upper lobes."""
    rng = np.random.default_rng(seed)
    pattern = PATTERNS[seed % len(PATTERNS)]
    axes = [((np.arange(count) + 0.5) / count - 0.5) * mm for count, mm in zip(shape, _FIELD_MM, strict=True)]
    z, y, x = (
        each.astype(np.float32) / rng.uniform(0.88, 1.03)
        for each in np.meshgrid(*axes, indexing="ij", sparse=True)
    )

    def within(centre: tuple[float, ...], *radii: float) -> Field:
        """1 on an ellipsoid's surface, and less inside."""
        parts = zip((z, y, x), centre, radii * (3 // len(radii)), strict=True)
        return np.asarray(np.sqrt(sum(((axis - at) / radius) ** 2 for axis, at, radius in parts)), np.float32)

    body = within((0, 0, 0), 900, 112, 155)
    lungs = np.minimum(within((-45, 0, -68), 160, 84, 60), within((-45, 0, 68), 160, 84, 60)) < 1
    lungs &= (within((-150, -5, 0), 75, 130, 190) > 1) & (within((-50, -30, 22), 55, 48, 58) > 1)
    values = np.where(body < 1, np.where(body > 0.94, -90, _TISSUE), -1000).astype(np.float32)
    ribs = (np.abs(body - 0.89) < 0.025) & (np.sin((z - 0.35 * y) / 4) > 0.3)
    values[ribs | (within((0, 72, 0), 900, 19, 19) < 1)] = _BONE
    values[lungs] = _LUNG
    side = rng.choice([-1, 1])
    for _ in range(24):  # vessels, fanning out from each hilum
        towards = rng.normal(size=3)
        hilum = (0, 5, 25 * rng.choice([-1, 1]))
        offsets = [axis - at for axis, at in zip((z, y, x), hilum, strict=True)]
        along = sum(
            offset * part for offset, part in zip(offsets, towards / np.linalg.norm(towards), strict=True)
        )
        apart = sum(offset**2 for offset in offsets) - along**2
        values[lungs & (apart < 7 - np.abs(along) / 16)] = -200

    focus = (rng.uniform(10, 55), rng.uniform(-15, 25), side * rng.uniform(58, 76))
    if pattern == "Infiltrative":
        values += lungs * 850 * (1.5 - 1.5 * within(focus, *rng.uniform(42, 62, 3))).clip(0, 1)
    elif pattern == "Focal":
        for spot in focus + rng.normal(0, 13, (rng.integers(6, 11), 3)):
            values[lungs & (within(tuple(spot), rng.uniform(4, 6)) < 1)] = 0
    elif pattern == "Tuberculoma":
        ball = within(focus, rng.uniform(13, 20))
        values[lungs & (ball < 1)] = _TISSUE
        values[lungs & (ball < 0.3)] = _BONE
    elif pattern == "Miliary":
        values[lungs & (rng.random(shape) < rng.uniform(0.015, 0.04))] = -150
    else:
        cavity = within(focus, *rng.uniform(24, 34, 3))
        values[lungs & (cavity < 1)] = _TISSUE
        values[lungs & (cavity < 0.74)] = -1000
    values += rng.normal(0, 15, shape).astype(np.float32)
    affine = np.diag([*np.divide(_FIELD_MM, shape)[::-1], 1])
    return Volume(values.round().astype(np.int16), affine), pattern
