import gzip
import itertools
import os
import random
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st

from radloop.imaging.ct.files import volumes_in
from radloop.imaging.ct.lungs import find_chest, stretched
from radloop.imaging.ct.nifti import read_nifti, write_nifti
from radloop.imaging.ct.preparation import Prepared, prepare
from radloop.imaging.ct.volume import Volume
from radloop.inputs.errors import NotAnImage, Unreadable
from radloop.platform.keys import Keys
from radloop_launcher.demo.ct_phantoms import make_ct_phantom
from tests.support.ct import GAP, ORIGIN, classic, enhanced, hounsfield, new_series, nifti, nifti_image
from tests.support.files import dicom_file, noise_png

AFFINE = [[0.5, 0, 0, -10], [0, 0.8, 0, 20], [0, 0, 2, -30], [0, 0, 0, 1]]


def outcomes(files):
    return [
        found for _, found, _ in volumes_in(((n, "a.dcm", each) for n, each in enumerate(files)), Keys("k"))
    ]


def read(*files):
    [found] = outcomes(random.sample(files, len(files)))
    if isinstance(found, Unreadable):
        raise found
    return found


def assert_as_itk_reads(folder, volume, tmp_path):
    reader = SimpleITK.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
    (tmp_path / "ours.nii.gz").write_bytes(write_nifti(volume))
    theirs, ours = reader.Execute(), SimpleITK.ReadImage(tmp_path / "ours.nii.gz")
    assert (SimpleITK.GetArrayFromImage(theirs) == SimpleITK.GetArrayFromImage(ours)).all()
    for part in ("GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(ours, part)() == pytest.approx(getattr(theirs, part)(), abs=1e-4)


def test_a_shuffled_series_equals_an_independent_reader(tmp_path):
    (tmp_path / "series").mkdir()
    for n, file in enumerate(files := classic(values := hounsfield())):
        (tmp_path / f"series/{7 * n % 8}.dcm").write_bytes(file)
    assert (read(*files).values == values).all()
    assert_as_itk_reads(tmp_path / "series", read(*files), tmp_path)


@pytest.mark.slow
def test_a_real_series_equals_an_independent_reader(tmp_path):
    folder = Path(os.environ["RADLOOP_SAMPLE_DATA"]) / "ct-series"
    assert_as_itk_reads(folder, read(*(path.read_bytes() for path in folder.glob("*.dcm"))), tmp_path)


def test_every_form_and_orientation_gives_the_same_volume():
    values = hounsfield()
    coronal = classic(
        values[::-1].transpose(1, 0, 2),
        positions=[np.add(ORIGIN, (0, 0.8 * row, 7 * GAP)) for row in range(12)],
        orientation=(1, 0, 0, 0, 0, -1),
        spacing=(GAP, 0.5),
    )
    nameless = classic(values, PatientID="", StudyInstanceUID="")
    forms = [classic(values), nameless, coronal, [enhanced(values)], [write_nifti(read(nifti(values)))]]
    for order, signs in itertools.product(
        itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)
    ):
        forms.append([nifti_image(values).as_reoriented(np.array([order, signs]).T).to_bytes()])
    scaled, metres = nifti_image(values.astype(np.float32)), nifti_image(values)
    scaled.set_data_dtype(np.uint16)
    metres.set_sform(np.diag([1e-3, 1e-3, 1e-3, 1]) @ metres.affine)
    metres.header.set_xyzt_units("meter")
    second = nibabel.Nifti2Image(values.T[..., None].astype(">f8"), nifti_image(values).affine)
    for files in [*forms, *([each.to_bytes()] for each in (scaled, metres, second))]:
        volume = read(*files)
        assert (volume.values == values).all() and volume.hounsfield and volume.oriented
        assert volume.affine == pytest.approx(np.array(AFFINE), abs=1e-4)


def test_a_tilted_gantry_leaves_things_where_they_were():
    down = np.array([0, np.cos(0.3), -np.sin(0.3)])
    values, positions = (
        np.full((9, 12, 16), -1000, np.int16),
        [np.add(ORIGIN, (0, 0, GAP * at)) for at in range(9)],
    )
    values[7, 4, 11] = 2000
    volume = read(*classic(values, positions=positions, orientation=(1, 0, 0, *down)))
    weights = volume.values + 1000.0
    centre = [(weights * each).sum() / weights.sum() for each in np.indices(weights.shape)[::-1]]
    assert (volume.affine @ [*centre, 1])[:3] == pytest.approx(
        positions[7] + (5.5, 0, 0) + 3.2 * down, abs=0.03
    )
    assert volume.affine[:3, 1] @ volume.affine[:3, 2] == pytest.approx(0, abs=1e-4)


def test_a_missing_slice_is_interpolated_and_a_repeated_one_dropped():
    files = classic(values := hounsfield(), series := new_series())
    volume = read(*files[:3], *files[4:], classic(values, series)[5])
    values[3] = (values[2] + values[4]) // 2
    assert (volume.values == values).all()
    assert volume.spacing == pytest.approx([2, 0.8, 0.5])


def test_a_localiser_and_other_series_are_kept_apart():
    series, values = new_series(), hounsfield()
    flagged = classic(values[:1], series, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    unflagged = classic(values[:1], series, orientation=(1, 0, 0, 0, 0, -1))
    skipped, alone, first, second = outcomes(
        [*flagged, *unflagged, *classic(values, series), *classic(hounsfield(3))]
    )
    assert isinstance(skipped, NotAnImage) and "only one slice" in str(alone)
    assert (first.values == values).all() and len(second.values) == 3


def _with_size(**fields):
    header = nifti_image(hounsfield()).header
    for name, value in fields.items():
        header[name] = value
    return gzip.compress(header.binaryblock + bytes(4000))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (lambda: (each := classic(hounsfield(14)))[:4] + each[10:], "gap of 14.0 mm"),
        (lambda: classic(hounsfield(), "1.2.3") + classic(hounsfield(), "1.2.3"), "same position"),
        (lambda: classic(hounsfield(1), ImagePositionPatient=None), "ImagePositionPatient is missing"),
        (lambda: classic(hounsfield(1), Modality="PT"), "not CT, but PT"),
        (lambda: classic(hounsfield(1), NumberOfFrames=10**6), "limits are"),
        (lambda: [dicom_file()], "not CT"),
        (lambda: [nifti((hounsfield() > -700).astype(np.uint8))], "it is a mask"),
        (lambda: [noise_png()], "flat picture"),
        (lambda: [nifti(hounsfield())[:-200]], "cut off"),
        (lambda: [nifti(np.stack([hounsfield()] * 2))], "holds 2 volumes"),
        (lambda: [_with_size(dim=[3, 4000, 4000, 4000, 1, 1, 1, 1])], "limits are"),
        (lambda: [_with_size(srow_x=[0, 0, 0, 0])], "no size"),
        (lambda: [_with_size(magic=b"ni1")], ".hdr and .img"),
    ],
)
def test_refusals_name_the_cause(files, cause):
    with pytest.raises(Unreadable, match=cause):
        read(*files())


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.tuples(st.integers(4, 343), st.integers(0, 255)), max_size=12))
def test_a_damaged_header_is_refused_or_gives_a_usable_volume(changes):
    file = bytearray(nifti_image(np.arange(-500, 1036, dtype=np.int16).reshape(8, 12, 16)).to_bytes())
    for at, byte in changes:
        file[at] = byte
    [found] = outcomes([bytes(file)])
    if isinstance(found, Volume):
        assert (read_nifti(write_nifti(found)).values == found.values).all()
        assert prepare(found).values.size


def test_preparation_keeps_an_effusion_and_an_airless_lung():
    volume, _ = make_ct_phantom(2)
    cavity = np.abs(volume.values + 850) < 60
    airless = cavity.copy()
    airless[28:, :, 68:] = False  # all that has air is the top of one lung
    values = np.where(airless, np.int16(12), volume.values)
    assert stretched(find_chest(Volume(values, volume.affine)).whole, values.shape)[cavity].mean() > 0.999
    prepared = prepare(Volume(values, volume.affine))
    fluid_ml = (np.abs(prepared.values - 255 * 1012 / 1400) < 1.5).sum() / 1000
    assert fluid_ml > 0.7 * airless.sum() * volume.spacing.prod() / 1000


def test_a_nifti_file_with_no_unit_is_not_said_to_be_in_millimetres():
    image = nifti_image(hounsfield())
    assert not read_nifti(write_nifti(read_nifti(image.to_bytes()))).picture().facts["millimetres"]
    image.header.set_xyzt_units("mm")
    assert read_nifti(write_nifti(read_nifti(image.to_bytes()))).picture().facts["millimetres"]


def test_preparation_can_give_the_lungs_alone_at_one_millimetre():
    volume, _ = make_ct_phantom(2)
    lungs, air = stretched(find_chest(volume).lungs, volume.values.shape), np.abs(volume.values + 850) < 60
    assert lungs[air].mean() > 0.99
    assert not lungs[:, :8].any() and lungs.sum() < 1.6 * air.sum()
    prepared = Prepared.from_bytes(prepare(volume).to_bytes()).lungs_only()
    extent = [np.ptp(each) + 1 for each in np.nonzero(lungs)] * volume.spacing
    assert prepared.values.shape == pytest.approx(extent, abs=3)
    assert np.median(prepared.values[prepared.values > 0]) == pytest.approx(255 * 150 / 1400, abs=2)
    assert (prepared.values.max(), prepared.cut_out) == (255, False)  # the tuberculoma's calcium is inside
    lungs[:, :, 68:] = False
    assert prepare(volume, lungs).values.shape[2] < 0.6 * prepared.values.shape[2]


def test_lungs_that_the_field_of_view_cuts_open_are_still_found():
    volume, _ = make_ct_phantom(3)
    air = np.abs((tight := volume.values[:, :, 24:-24]) + 850) < 60
    assert air[:, :, 0].any()
    assert stretched(find_chest(Volume(tight, volume.affine)).lungs, tight.shape)[air].mean() > 0.98


@pytest.mark.parametrize(("background", "tissue", "tone"), [(0, 200, 200), (-1000, 40, 189), (0.0, 0.5, 255)])
def test_a_cut_out_needs_no_setting(background, tissue, tone):
    values = np.full((3, 64, 64), background, np.float32)
    values[1:, 20:30, 40:44] = tissue
    prepared = prepare(read(nifti(values, spacing=(1, 1, 1))))
    assert (prepared.values.shape, set(prepared.values.flat), prepared.cut_out) == ((2, 10, 4), {tone}, True)
