"""NIfTI: read as users bring it, and written as radloop stores it."""

import gzip
import logging
import zlib
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radloop.imaging.ct.volume import Volume, check_volume_size, to_voxels
from radloop.inputs.errors import Unreadable

NIFTI = "application/x-nifti-gz"
logging.getLogger("nibabel").disabled = logging.getLogger("nibabel.global").disabled = True
FLIP = np.diag([-1.0, -1, 1, 1])  # between NIfTI's right-anterior and DICOM's left-posterior
_MILLIMETRES = {1: 1000.0, 2: 1.0, 3: 0.001}  # by the header's code for metres, millimetres and microns
_LONGEST_MM = 3000
_MOST_HEADER_BYTES = 2**24
# Nothing but air reads this low, and no other scale of CT goes below zero so far.
_SURELY_HOUNSFIELD = -200
_OWN = "radloop"


def read_nifti(data: bytes) -> Volume:
    """Values that are not in HU are kept if they are whole; else they are scaled to fit 16 bits."""
    from nibabel.nifti1 import Nifti1Header
    from nibabel.nifti2 import Nifti2Header
    from nibabel.spatialimages import HeaderDataError

    file: Any = gzip.GzipFile(fileobj=BytesIO(data)) if data.startswith(b"\x1f\x8b") else BytesIO(data)
    try:
        block = file.read(540)
        kind: Any = Nifti2Header if Nifti2Header.may_contain_header(block) else Nifti1Header
        return _read(file, kind(block[: kind.sizeof_hdr]))
    except (OSError, EOFError, ValueError, KeyError, OverflowError, zlib.error, HeaderDataError) as error:
        raise Unreadable("The NIfTI file is cut off or damaged.") from error


def write_nifti(volume: Volume) -> bytes:
    """Gzipped, with a fresh header, so that none of the source's text comes along."""
    from nibabel.nifti1 import Nifti1Header

    header: Any = Nifti1Header(endianness="<")
    header.set_data_dtype(np.int16)
    header.set_data_shape(volume.values.shape[::-1])
    header.set_qform(FLIP @ volume.affine, "scanner")
    header.set_sform(FLIP @ volume.affine, "scanner")
    header.set_xyzt_units("mm" if volume.millimetres else "unknown")
    header["descrip"] = _OWN + " HU" * volume.hounsfield + " unoriented" * (not volume.oriented)
    with gzip.GzipFile(fileobj=(packed := BytesIO()), mode="wb", compresslevel=1, mtime=0) as file:
        header.write_to(file)
        for plane in volume.values:
            file.write(plane.astype("<i2").tobytes())
    return packed.getvalue()


def _read(file: Any, header: Any) -> Volume:
    if header["magic"].item() not in (b"n+1", b"n+2"):
        raise Unreadable("It is half of a .hdr and .img pair. Save the volume as one .nii or .nii.gz file.")
    shape: list[int] = [*header.get_data_shape(), 1, 1]
    columns, rows, slices, *others = shape
    if (volumes := int(np.prod(others))) != 1:
        raise Unreadable(f"The file holds {volumes:,} volumes. Save each as a file of its own.")
    check_volume_size(slices, rows, columns)
    if header.get_data_dtype().kind not in "iuf" or not 0 <= header.get_data_offset() <= _MOST_HEADER_BYTES:
        raise Unreadable("The NIfTI file does not hold plain grey values.")
    affine, notes = _placement(header)
    unit = int(header["xyzt_units"]) % 8
    affine[:3] *= _MILLIMETRES.get(unit, 1)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise Unreadable("The NIfTI header gives its voxels no size.")
    slope, intercept = header.get_slope_inter()
    slope = slope or 1.0
    intercept = intercept or 0.0

    def planes() -> Iterator[NDArray[Any]]:
        dtype = header.get_data_dtype()
        file.seek(max(header.get_data_offset(), header.single_vox_offset))
        for _ in range(slices):
            yield np.frombuffer(file.read(rows * columns * dtype.itemsize), dtype).reshape(rows, columns)
        file.read(1)  # gzip checks its sum at the end

    # Once for the range and once for the values, so that no more than 16 bits a voxel is ever held.
    low = np.inf
    high = -np.inf
    whole = slope % 1 == intercept % 1 == 0
    for plane in planes():
        if plane.dtype.kind == "f":
            plane = plane[np.isfinite(plane)]
            whole = whole and not (plane % 1).any()
        if plane.size:
            ends = [float(each) * slope + intercept for each in (plane.min(), plane.max())]
            low = min(low, *ends)
            high = max(high, *ends)
    if low > high:
        raise Unreadable("The volume holds no numbers.")
    own = header["descrip"].item().decode("latin-1").split()
    hounsfield = "HU" in own if _OWN in own else low < _SURELY_HOUNSFIELD
    largest = max(-low, high)
    scale = 1.0
    if not hounsfield:
        scale = 1000.0 if largest < 32 and not whole else min((2**15 - 1) / max(largest, 1), 1.0)
    values = np.empty((slices, rows, columns), np.int16)
    blank = (low - intercept) / slope
    for at, plane in enumerate(planes()):
        plane = np.where(np.isfinite(plane), plane, blank) if plane.dtype.kind == "f" else plane
        values[at] = to_voxels(plane, slope * scale, intercept * scale)
    oriented = bool(header["sform_code"] or header["qform_code"]) and "unoriented" not in own
    volume = Volume(values, affine, hounsfield, notes=notes).canonical()
    if (volume.spacing * volume.values.shape).max() > _LONGEST_MM:
        raise Unreadable("By its header the volume is over 3 metres long. Check its voxel size and units.")
    return replace(volume, oriented=oriented, millimetres=unit in _MILLIMETRES)


def _placement(header: Any) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    """The affine, with notes on where the header's sform, qform and pixdim disagree."""
    affine = FLIP @ header.get_best_affine()
    if not header["sform_code"]:
        return affine, ()
    notes = []
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    pixdim = np.abs(header["pixdim"][1:4])
    # A shear lengthens the step between slices, but not their thickness.
    thickness = abs(np.linalg.det(affine[:3, :3])) / max(sizes[0] * sizes[1], 1e-9)
    if not any(np.allclose(each, pixdim, rtol=0.01) for each in (sizes, [*sizes[:2], thickness])):
        only_directions = np.allclose(sizes, 1, rtol=1e-3) and pixdim.min() > 0
        if only_directions:
            affine[:3, :3] *= pixdim
        notes.append(
            f"Its header gives two voxel sizes; that of its {'pixdim' if only_directions else 'sform'} was taken."
        )
    if header["qform_code"] and np.linalg.det(header.get_qform()) * np.linalg.det(affine) < 0:
        notes.append("Its sform and qform are mirror images. The sform was taken: check left and right.")
    return affine, tuple(notes)
