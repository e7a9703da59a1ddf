"""MetaImage and NRRD, read by SimpleITK."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from radloop.imaging.ct.nifti import FLIP, read_nifti
from radloop.imaging.ct.volume import Volume, check_volume_size
from radloop.inputs.errors import Unreadable
from radloop.inputs.formats import Format
from radloop.inputs.volume_headers import VolumeHeader

# SimpleITK reads only files. It is given these fields alone, so that no name or comment reaches the disk.
_ORIENTATION_FIELDS = {"TransformMatrix", "Rotation", "Orientation", "space"}
_LAYOUT_FIELDS = _ORIENTATION_FIELDS | {
    *("ObjectType", "NDims", "DimSize", "ElementType", "ElementSpacing", "ElementSize"),
    *("ElementNumberOfChannels", "Offset", "Position", "Origin", "BinaryData"),
    *("BinaryDataByteOrderMSB", "ElementByteOrderMSB", "CompressedData", "CompressedDataSize", "HeaderSize"),
    *("type", "dimension", "sizes", "spacings", "kinds", "endian", "encoding", "byte skip", "line skip"),
    *("space dimension", "space directions", "space origin"),
}


def read_itk(header: VolumeHeader, data: bytes) -> Volume:
    """`data` has its voxels attached. It goes by way of NIfTI, so that values are treated alike."""
    from nibabel.nifti1 import Nifti1Image

    voxels, affine = _read(header, data)
    image: Any = Nifti1Image(voxels.T, FLIP @ affine, dtype=voxels.dtype)
    image.header.set_xyzt_units("mm")
    volume = read_nifti(image.to_bytes())
    return volume if header.fields.keys() & _ORIENTATION_FIELDS else volume.without_orientation()


def _read(header: VolumeHeader, data: bytes) -> tuple[Any, Any]:
    import SimpleITK  # slow to import

    itk: Any = SimpleITK
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "volume.nrrd" if header.format is Format.NRRD else "volume.mha")
        with path.open("wb") as file:
            file.write(header.for_attached_voxels(keep=_LAYOUT_FIELDS.__contains__))
            file.write(memoryview(data)[header.length :])
        reader = itk.ImageFileReader()
        reader.SetFileName(str(path))
        try:
            reader.ReadImageInformation()
            if reader.GetDimension() != 3 or reader.GetNumberOfComponents() != 1:
                raise Unreadable("The file does not hold one volume of grey values.")
            check_volume_size(*reader.GetSize()[::-1])
            image = reader.Execute()
        except RuntimeError as error:
            raise Unreadable("The MetaImage or NRRD file is cut off or damaged.") from error
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return itk.GetArrayFromImage(image), affine
