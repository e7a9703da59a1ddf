"""CT files from an asymmetric volume, built without radloop's own code."""

import gzip
import io

import numpy as np
from nibabel import Nifti1Image
from pydicom import dcmwrite, uid
from pydicom.dataset import Dataset, FileMetaDataset

from tests.support.files import noise

SPACING, GAP, ORIGIN = (0.8, 0.5), 2.0, np.array([-10.0, 20.0, -30.0])
AXIAL = (1, 0, 0, 0, 1, 0)


def hounsfield(slices=8):
    """(slices, rows, columns), from the feet up. Even numbers, so that a slope of 2 loses nothing."""
    values = 2 * noise((slices, 12, 16), top=200).astype(np.int16) - 1000
    values[-1, :3, :5] = 1200
    return values


def _group(**attributes):
    item = Dataset()
    item.update(attributes)
    return item


def _file(stored, series, **attributes):
    dataset = _group(
        SOPClassUID=uid.CTImageStorage,
        SOPInstanceUID=uid.generate_uid(),
        StudyInstanceUID=f"{series}.1"[:64],
        SeriesInstanceUID=series,
        PatientID=f"ZQXPLANT{series[-8:]}",
        PatientName="ZQXPLANT^NAME",
        Modality="CT",
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.set_pixel_data(stored.astype(np.uint16), "MONOCHROME2", 16, generate_instance_uid=False)
    dataset.update(attributes)
    dcmwrite(file := io.BytesIO(), dataset, enforce_file_format=True)
    return file.getvalue()


def new_series():
    return uid.generate_uid()[:60]


def classic(values, series=None, positions=None, orientation=AXIAL, spacing=SPACING, **attributes):
    """A file for each slice, each with a rescale of its own, numbered from the head down."""
    series = series or new_series()
    positions = (
        [np.add(ORIGIN, (0, 0, GAP * at)) for at in range(len(values))] if positions is None else positions
    )
    return [
        _file(
            (plane + 1024 + 10 * at) // (1 + at % 2),
            series,
            **{
                "InstanceNumber": len(values) - at,
                "ImagePositionPatient": [round(float(each), 4) for each in position],
                "ImageOrientationPatient": [round(float(each), 6) for each in orientation],
                "PixelSpacing": list(spacing),
                "RescaleSlope": 1 + at % 2,
                "RescaleIntercept": -1024 - 10 * at,
            }
            | attributes,
        )
        for at, (plane, position) in enumerate(zip(values, positions, strict=True))
    ]


def enhanced(values):
    """Its frames run from the head down."""
    frames = [
        _group(
            PlanePositionSequence=[_group(ImagePositionPatient=list(np.add(ORIGIN, (0, 0, GAP * at))))],
            PixelValueTransformationSequence=[_group(RescaleSlope=1, RescaleIntercept=-1024 - at)],
        )
        for at in range(len(values))
    ]
    shared = _group(
        PixelMeasuresSequence=[_group(PixelSpacing=list(SPACING))],
        PlaneOrientationSequence=[_group(ImageOrientationPatient=list(AXIAL))],
    )
    return _file(
        (values + 1024 + np.arange(len(values))[:, None, None])[::-1],
        new_series(),
        SOPClassUID=uid.EnhancedCTImageStorage,
        PerFrameFunctionalGroupsSequence=frames[::-1],
        SharedFunctionalGroupsSequence=[shared],
    )


def nifti_image(values, spacing=(SPACING[1], SPACING[0], GAP)):
    affine = np.diag([-spacing[0], -spacing[1], spacing[2], 1])
    affine[:3, 3] = ORIGIN * (-1, -1, 1)
    image = Nifti1Image(values.T, affine)
    image.header["descrip"] = "ZQXPLANT"
    return image


def nifti(values, **options):
    return gzip.compress(nifti_image(values, **options).to_bytes(), 1)


def voxels_of(file):
    return np.asarray(Nifti1Image.from_bytes(gzip.decompress(file)).dataobj).T
