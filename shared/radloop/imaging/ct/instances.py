"""A CT DICOM file, classic or enhanced: its slices, and where each lies in the patient."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from radloop.imaging.ct.volume import Voxels, check_volume_size, to_voxels
from radloop.imaging.dicom import decode_frames, frame_count, read_dicom, set_pixels
from radloop.imaging.radiograph.decode import SourceIds, clean_header, damage_as_unreadable, pixel_digest
from radloop.imaging.radiograph.display import frame_attributes, numbers
from radloop.inputs.errors import NotAnImage, Unreadable
from radloop.platform.keys import Keys
from radloop.schemas.imaging import HeaderField

Vector = NDArray[np.float64]
_AIR = -1024
_DENSEST_BONE = 3000


@dataclass(frozen=True)
class Instance:
    header: Dataset  # de-identified, with its pixels
    # Of its values and their place: the same for the same slice, whatever its UID.
    digest: bytes
    # What its volume's other slices share: rows, columns, the two spacings, and six direction cosines.
    grid: list[float]
    source: SourceIds = field(repr=False)

    @property
    def is_whole(self) -> bool:
        return frame_count(self.header) > 1 and "ConcatenationUID" not in self.header

    @property
    def series(self) -> str:
        """Slices with this and the `grid` in common are one volume."""
        own = self.header.SOPInstanceUID if self.is_whole else self.header.SeriesInstanceUID
        return f"{self.header.PatientID} {own}"


def decode_instance(data: bytes, keys: Keys, retain: Collection[HeaderField] = ()) -> Instance:
    with damage_as_unreadable():
        dataset = read_dicom(data)
        check_volume_size(
            count := frame_count(dataset), dataset.get("Rows") or 1, dataset.get("Columns") or 1
        )
        first, photometric = next(frames := decode_frames(dataset))
        if (modality := dataset.get("Modality") or "CT") != "CT":
            named = modality if modality in ("CR", "DX", "MR", "PT", "US", "NM", "MG") else "another kind"
            raise NotAnImage(f"Its modality is not CT, but {named}.")
        if "LOCALIZER" in (dataset.get("ImageType") or ()):
            raise NotAnImage("It is a localiser, not a slice of a volume.")
        if not photometric.startswith("MONOCHROME") or "Secondary Capture" in _class_name(dataset):
            raise NotAnImage("It is a screen capture or a report, not a slice of a volume.")
        grids, positions = zip(*(_geometry(dataset, frame) for frame in range(count)), strict=True)
        if not all(same_grid(grids[0], grid) for grid in grids):
            raise Unreadable("Its frames differ in orientation or pixel size, so they are not one volume.")
        values = np.concatenate([first, *(plane for plane, _ in frames)])
        place = repr((np.round(positions, 2).tolist(), _rescale(dataset, 0))).encode()
        digest = keys.digest("slice", pixel_digest(values, inverted=False).hex(), place.hex())
        if not (series := str(dataset.get("SeriesInstanceUID") or "")) and count == 1:
            raise Unreadable("It has no Series Instance UID, so its volume cannot be told.")
        # Whatever other ids it lacks must come out the same for every slice of the series.
        stand_in = keys.digest("series", series) if series else digest
        header, source = clean_header(dataset, keys, stand_in, retain)
        set_pixels(header, values, photometric)
        header.Rows = len(first)
        return Instance(header, digest, grids[0], source)


def same_grid(ours: list[float], theirs: list[float]) -> bool:
    return bool(np.allclose(ours, theirs, rtol=0, atol=2e-3))


class Plane(NamedTuple):
    grid: list[float]
    position: Vector  # of its first pixel, in mm
    hounsfield: Voxels  # (rows, columns), by its own rescale
    acquisition: str = ""


def slices_of(dataset: Dataset) -> Iterator[Plane]:
    for frame, (plane, _) in enumerate(decode_frames(dataset)):
        voxels = to_voxels(plane, *_rescale(dataset, frame))
        if padding := numbers(dataset, "PixelPaddingValue") + numbers(dataset, "PixelPaddingRangeLimit"):
            # Most padding reads as air already, and some headers name a value that tissue has.
            voxels[(plane >= min(padding)) & (plane <= max(padding)) & (voxels > _DENSEST_BONE)] = _AIR
        yield Plane(*_geometry(dataset, frame), voxels, str(dataset.get("AcquisitionNumber")))


def depth(grid: list[float], position: Vector) -> float:
    """Along the slices' normal."""
    return float(np.cross(grid[4:7], grid[7:10]) @ position)


def first_depth(instance: Instance) -> float:
    return depth(*_geometry(instance.header, 0))


def _geometry(dataset: Dataset, frame: int) -> tuple[list[float], Vector]:
    wanted = {
        "PixelSpacing": ("PixelMeasuresSequence", 2),
        "ImageOrientationPatient": ("PlaneOrientationSequence", 6),
        "ImagePositionPatient": ("PlanePositionSequence", 3),
    }
    found: list[Any] = []
    for keyword, (sequence, count) in wanted.items():
        found.append(numbers(frame_attributes(dataset, sequence, frame), keyword))
        if len(found[-1]) != count:
            raise Unreadable(f"The DICOM attribute {keyword} is missing, so the slice cannot be placed.")
    spacing, directions, position = found
    if not 0 < min(spacing) <= max(spacing) < 50:
        raise Unreadable("Its PixelSpacing is not that of a CT slice.")
    if abs(np.linalg.norm(np.cross(directions[:3], directions[3:])) - 1) > 0.01:
        raise Unreadable("Its ImageOrientationPatient is not two directions at a right angle.")
    return [dataset.Rows, dataset.Columns, *spacing, *directions], np.array(position)


def _rescale(dataset: Dataset, frame: int) -> tuple[float, float]:
    source = frame_attributes(dataset, "PixelValueTransformationSequence", frame)
    return [*numbers(source, "RescaleSlope"), 1][0] or 1, [*numbers(source, "RescaleIntercept"), 0][0]


def _class_name(dataset: Dataset) -> str:
    return str(getattr(dataset.get("SOPClassUID"), "name", ""))
