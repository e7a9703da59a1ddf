"""Volumes as converters and scanners leave them."""

import gzip

import numpy as np
import pytest
import SimpleITK
from nibabel import Nifti1Image

from radloop.inputs.errors import Unreadable
from radloop.rules.images.uploads import Upload, unpack
from tests.imaging.test_volumes import AFFINE, read
from tests.support.ct import GAP, ORIGIN, classic, hounsfield, new_series, nifti, nifti_image
from tests.support.files import noise, zip_file


def body():
    values = noise((8, 24, 24), top=40).astype(np.int16) - 1020
    values[:, 4:20, 4:20] += 1040
    values[2:6, 8:16, 6:11] -= 880
    return values


def packed(image):
    return gzip.compress(image.to_bytes())


def test_stored_values_become_hounsfield_units_and_other_scales_are_named():
    values = body()
    shifted = read(nifti(values + 1024))
    assert shifted.hounsfield and (shifted.values == values).all()
    assert "1,024 was taken off" in shifted.note
    assert read(nifti(values)).note is None
    unknown = read(nifti(noise((8, 24, 24), top=1400, dtype=np.int16)))
    assert not unknown.hounsfield and "not in Hounsfield units" in unknown.note


def test_an_sform_of_directions_alone_takes_its_sizes_from_pixdim():
    image = nifti_image(hounsfield())
    image.header.set_sform(np.diag([-1.0, -1, 1, 1]), 1)
    volume = read(packed(Nifti1Image(image.dataobj, None, image.header)))
    assert np.allclose(volume.spacing, (2, 0.8, 0.5))
    assert "pixdim was taken" in volume.note


def test_a_tilt_in_the_sform_is_undone_as_in_dicom():
    values = hounsfield()
    affine = nifti_image(values).affine
    affine[1, 2] = -0.8
    volume = read(packed(Nifti1Image(values.T, affine)))
    series = read(*classic(values, positions=[ORIGIN + np.array([0, 0.8 * at, GAP * at]) for at in range(8)]))
    assert (volume.values == series.values).all()
    assert np.allclose(volume.affine, series.affine, atol=1e-4)
    assert volume.note == series.note == "Resampled: its gantry tilt was undone."


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", ["mha", "mhd", "nrrd", "nhdr"])
def test_metaimage_and_nrrd_are_the_same_volume(tmp_path, suffix, compress):
    values = hounsfield()
    image = SimpleITK.GetImageFromArray(values[:, :, ::-1])
    image.SetSpacing((0.5, 0.8, GAP))
    image.SetDirection((-1, 0, 0, 0, 1, 0, 0, 0, 1))
    image.SetOrigin((ORIGIN + np.array([7.5, 0, 0])).tolist())
    SimpleITK.WriteImage(image, str(tmp_path / f"a.{suffix}"), compress)
    files = {f"scans/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
    for uploads in ([Upload(*each) for each in files.items()], [Upload("all.zip", zip_file(files))]):
        [header] = [each for each in unpack(uploads) if each.name.endswith(suffix)]
        volume = read(header.data)
        assert (volume.values == values).all()
        assert np.allclose(volume.affine, AFFINE)
    with pytest.raises(Unreadable, match="cut off"):
        read(header.data[:-200])


def test_a_header_leads_to_no_file_on_the_server(tmp_path):
    (tmp_path / "secret.raw").write_bytes(bytes(16))
    header = f"NDims = 3\nDimSize = 2 2 2\nElementType = MET_SHORT\nElementDataFile = {tmp_path}/secret.raw\n"
    [refused] = unpack([Upload("a.mhd", header.encode())])
    assert "did not come with it" in refused.reason
    with pytest.raises(Unreadable, match="cut off"):
        read(header.encode())


def test_overlapping_acquisitions_are_refused_and_consecutive_ones_are_not():
    def acquisitions(offset):
        series = new_series()
        later = [ORIGIN + np.array([0, 0, offset + GAP * at]) for at in range(8)]
        first = classic(hounsfield(), series, AcquisitionNumber=1)
        return first + classic(hounsfield(), series, later, AcquisitionNumber=2)

    assert len(read(*acquisitions(8 * GAP)).values) == 16
    with pytest.raises(Unreadable, match="two acquisitions"):
        read(*acquisitions(2.5 * GAP))


def test_padding_is_air():
    values = hounsfield(slices=2).astype(np.int32)
    values[0, 0, :3] = 63536 - 1024
    files = classic(values, PixelPaddingValue=(63536).to_bytes(2, "little"))
    assert read(*files).values[0, 0, :4].tolist() == [-1024, -1024, -1024, values[0, 0, 3]]
