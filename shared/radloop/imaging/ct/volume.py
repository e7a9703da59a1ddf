"""A volume in radloop's one orientation."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from radloop.imaging.radiograph.picture import Picture
from radloop.inputs.errors import Unreadable
from radloop.inputs.limits import MAX_SLICES, MAX_VOXELS, MOST_MASK_VALUES, check_size

Voxels = NDArray[np.int16]
# The lung window.
_BLACK = -1350
_WHITE = 150


@dataclass(frozen=True)
class Volume:
    """`values` is (slices, rows, columns): from the feet up, front to back, and the patient's right to their left.

    `affine` takes (column, row, slice, 1) to millimetres in DICOM's patient coordinates.
    """

    values: Voxels
    affine: NDArray[np.float64]
    hounsfield: bool = True
    # False if the file did not say which way the patient lay.
    oriented: bool = True
    # False if the file did not say in what unit its voxels are sized. Models take them for millimetres.
    millimetres: bool = True
    # Sentences on what was done to it on the way in. They are not part of its stored file.
    notes: tuple[str, ...] = ()

    @property
    def note(self) -> str | None:
        return " ".join(self.notes) or None

    def noting(self, *notes: str) -> "Volume":
        return replace(self, notes=self.notes + notes)

    def without_orientation(self) -> "Volume":
        return replace(self, oriented=False)

    @property
    def spacing(self) -> NDArray[np.float64]:
        """Millimetres along each axis of `values`."""
        return np.asarray(np.linalg.norm(self.affine[:3, 2::-1], axis=0), np.float64)

    @property
    def digest(self) -> bytes:
        digest = hashlib.sha256(repr(self.values.shape).encode())
        for plane in self.values:
            digest.update(np.ascontiguousarray(plane, "<i2").data)
        return digest.digest()

    def canonical(self) -> "Volume":
        """From any order and direction of axes. An oblique volume takes the nearest, and is not resampled."""
        from nibabel import orientations  # slow to import, and most processes never see a volume

        turn = orientations.io_orientation(self.affine)
        values = orientations.apply_orientation(self.values.T, turn).T
        return replace(
            self, values=values, affine=self.affine @ orientations.inv_ornt_aff(turn, self.values.T.shape)
        )

    def middle(self) -> "Volume":
        at = len(self.values) // 2
        return replace(self, values=self.values[at : at + 1])

    def picture(self) -> Picture:
        """The middle slice, as it is first shown. Its levels are its values plus 32,768."""
        plane = self.middle().values[0].astype(np.int32)
        low = min(int(plane.min()), 0)
        black, white = (_BLACK, _WHITE) if self.hounsfield else (low, max(int(plane.max()), 255))
        facts = {"hounsfield": self.hounsfield, "oriented": self.oriented, "millimetres": self.millimetres}
        return Picture(
            (plane + 2**15).astype(np.uint16),
            black + 2**15,
            white + 2**15,
            window=(black, white),
            facts=facts,
        )


def check_volume_size(slices: int, rows: int, columns: int) -> None:
    check_size(columns, rows)
    if not 0 < slices <= MAX_SLICES or slices * rows * columns > MAX_VOXELS:
        raise Unreadable(
            f"The volume has {slices:,} slices of {columns:,} x {rows:,}. The limits are {MAX_SLICES:,} slices "
            f"and {MAX_VOXELS:,} voxels."
        )


def to_voxels(values: NDArray[np.generic], slope: float, intercept: float) -> Voxels:
    return np.rint(values.astype(np.float32) * slope + intercept).clip(-(2**15), 2**15 - 1).astype(np.int16)


def has_few_values(volume: Volume) -> bool:
    """As a mask has, even with a number for each lobe."""
    seen: set[int] = set()
    for plane in volume.values:
        seen.update(np.unique(plane).tolist())
        if len(seen) > MOST_MASK_VALUES:
            return False
    return True
