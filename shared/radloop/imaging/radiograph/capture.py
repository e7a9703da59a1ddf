"""A PNG or JPEG as a DICOM Secondary Capture, for viewers and reports that know only DICOM."""

from typing import Any

from numpy.typing import NDArray
from pydicom import uid
from pydicom.dataset import Dataset

from radloop.imaging.dicom import set_pixels
from radloop.imaging.radiograph.picture import Picture

# Type 2 attributes: they must be there, and may be empty.
_UNKNOWN = (
    *("PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "ReferringPhysicianName", "StudyID"),
    *("AccessionNumber", "SeriesNumber", "InstanceNumber", "PatientOrientation", "Laterality"),
)


def capture_header(*, patient: str, study_uid: str, series_uid: str, sop_uid: str) -> Dataset:
    dataset = Dataset()
    for keyword in _UNKNOWN:
        setattr(dataset, keyword, None)
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.StudyInstanceUID = study_uid
    dataset.SeriesInstanceUID = series_uid
    dataset.SOPInstanceUID = sop_uid
    dataset.PatientID = patient
    dataset.PatientName = f"{patient}^"
    dataset.Modality = "OT"
    dataset.ConversionType = "WSD"
    return dataset


def add_capture_pixels(dataset: Dataset, values: NDArray[Any]) -> None:
    """With the window that gives radloop's own first view."""
    picture = Picture.from_samples(values)
    if picture.colour is not None:
        set_pixels(dataset, picture.colour, "RGB")
        return
    set_pixels(dataset, values, "MONOCHROME2")
    dataset.WindowCenter = (picture.black + picture.white + 1) / 2
    dataset.WindowWidth = int(picture.white - picture.black + 1)
