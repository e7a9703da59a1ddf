"""Lung masks of volumes, laid on their volume's grid by where their voxels lie in the patient."""

from dataclasses import replace

import numpy as np

from radloop.imaging.ct.files import read_volume
from radloop.imaging.ct.lungs import Inside
from radloop.imaging.ct.nifti import write_nifti
from radloop.imaging.ct.volume import Volume, has_few_values
from radloop.inputs import formats
from radloop.inputs.errors import Unreadable

_LEAST_SHARE_INSIDE = 0.9


def read_volume_mask(name: str, data: bytes, volume: Volume) -> Inside:
    if formats.recognise(name, data) not in formats.VOLUMES:
        raise Unreadable("The lung mask of a volume is a NIfTI, MetaImage or NRRD file.")
    mask = read_volume(data)
    if mask.oriented != volume.oriented:
        raise Unreadable(
            "Only one of the mask and its volume states its orientation, so they cannot be aligned."
        )
    if not has_few_values(mask):
        raise Unreadable("It has many shades of grey, so it looks like an image and not a mask.")
    if not (inside := mask.values > 0).any():
        raise Unreadable("The mask is empty.")
    to_mask = np.linalg.inv(mask.affine) @ volume.affine
    if inside.shape == volume.values.shape and (not mask.oriented or _is_same_grid(to_mask, inside.shape)):
        return inside
    # The same shape somewhere else is a header that was not copied, and laying it by that could mirror it.
    if not mask.oriented or inside.shape == volume.values.shape or _has_identity_affine(mask):
        raise _elsewhere(mask, volume)
    if _has_copied_affine(mask, volume, to_mask):
        raise _elsewhere(mask, volume)
    return _resampled(mask, volume, to_mask)


def _has_identity_affine(mask: Volume) -> bool:
    """Voxels of 1 mm from the origin, which lies at any corner now that the axes have been turned."""
    origin = np.linalg.solve(mask.affine, [0, 0, 0, 1])[:3]
    at_corner = np.isclose(origin, 0) | np.isclose(origin, np.subtract(mask.values.shape[::-1], 1))
    return bool(np.allclose(mask.spacing, 1) and at_corner.all())


def _has_copied_affine(mask: Volume, volume: Volume, to_mask: np.typing.NDArray[np.float64]) -> bool:
    """The volume's voxel size and corner, on an array of another shape, as after a resize."""
    start = to_mask[:3, 3]
    shares_an_end = np.isclose(start, 0) | np.isclose(
        start, np.subtract(mask.values.shape, volume.values.shape)[::-1]
    )
    return bool(np.allclose(to_mask[:3, :3], np.eye(3), atol=1e-3) and shares_an_end.all())


def _is_same_grid(to_mask: np.typing.NDArray[np.float64], shape: tuple[int, ...]) -> bool:
    """To within a voxel at every corner."""
    return bool((np.abs(to_mask - np.eye(4))[:3] @ [*shape[::-1], 1]).max() <= 1)


def _resampled(mask: Volume, volume: Volume, to_mask: np.typing.NDArray[np.float64]) -> Inside:
    from scipy import ndimage  # slow to import

    inside = mask.values > 0
    # Affines go by column, row and slice, and arrays the other way round.
    moved = ndimage.affine_transform(
        inside.view(np.uint8),
        to_mask[2::-1, 2::-1],
        to_mask[2::-1, 3],
        volume.values.shape,
        order=0,
        mode="grid-constant",
    )
    if moved.sum() * abs(np.linalg.det(to_mask)) < _LEAST_SHARE_INSIDE * inside.sum():
        raise _elsewhere(mask, volume)
    return np.asarray(moved, np.bool_)


def _elsewhere(mask: Volume, volume: Volume) -> Unreadable:
    ours, theirs = (" x ".join(map(str, each.values.shape[::-1])) for each in (mask, volume))
    return Unreadable(
        f"By its header, the mask ({ours}) does not lie where its volume ({theirs}) does. "
        "Save it on the volume's grid, or with an affine of its own that is right."
    )


def mask_file(volume: Volume, inside: Inside) -> bytes:
    return write_nifti(replace(volume, values=inside.view(np.int8), hounsfield=False))
