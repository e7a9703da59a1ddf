"""What the reader and the model see. Expected values are worked out here, from the standard's formulas."""

import io
import subprocess
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from radloop.imaging.radiograph.decode import decode, open_stored, to_picture
from radloop.inputs.errors import NotAnImage, Unreadable
from radloop.platform.keys import Keys
from tests.support.files import asymmetric, dicom_file, item, picture_file, pixels_of, radiograph
from tests.support.programs import need, sample_data

KEYS = Keys("a key for tests")
PHANTOM = asymmetric()
TWELVE, EIGHT = np.rint(PHANTOM * 4095).astype(np.uint16), np.rint(PHANTOM * 255).astype(np.uint8)
FULL = {"WindowCenter": 2048, "WindowWidth": 4096}


def shown(data):
    """The first view, which must be the same after the file has been stored and opened again."""
    decoded = decode("image", data, KEYS)
    rendered = decoded.picture.rendered_png()
    assert to_picture(*open_stored(decoded.file(), decoded.media_type)).rendered_png() == rendered
    return pixels_of(rendered)


def check(data, expected, tolerance=1):
    actual = shown(data)
    assert (actual.dtype, actual.shape) == (np.uint8, expected.shape)
    assert np.abs(actual - 255 * np.clip(expected, 0, 1)).max() <= tolerance


def linear(values, centre, width):
    return (values - (centre - 0.5)) / (width - 1) + 0.5


def lut(first, table, bits):
    entry = item()
    entry.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(table), first, bits])
    entry.add_new("LUTData", "OW", np.asarray(table, "<u2").tobytes())
    return [entry]


def compressed(syntax, frame, values=TWELVE, bits=12, **attributes):
    dataset = radiograph(values, bits, **FULL | attributes)
    dataset.add_new("PixelData", "OB", encapsulate([bytes(frame)]))
    dataset.file_meta.TransferSyntaxUID = syntax
    return dicom_file(dataset)


@pytest.mark.parametrize(
    "shape", [{}, {"PresentationLUTShape": "INVERSE"}, {"PresentationLUTShape": "IDENTITY"}]
)
def test_monochrome1_with_an_off_centre_window_equals_its_twin(shape):
    expected = linear(TWELVE * 2.0 - 100, 2500, 3000)
    scaled = {"RescaleSlope": 2, "RescaleIntercept": -100, "WindowWidth": 3000}
    check(dicom_file(values=TWELVE, WindowCenter=2500, **scaled), expected)
    twin = {"PhotometricInterpretation": "MONOCHROME1", "WindowCenter": 7990 - 2500 + 1} | scaled | shape
    check(dicom_file(values=4095 - TWELVE, **twin), expected)


@pytest.mark.parametrize(("declared", "used"), [(16, 16), (12, 12), (16, 12), (8, 8)])
def test_a_voi_lut_is_followed_and_fills_the_range(declared, used):
    table = np.rint(np.linspace(0, 1, 3000) ** 2 * (2**used - 1))
    data = dicom_file(values=TWELVE, VOILUTSequence=lut(500, table, declared), **FULL)
    check(data, np.clip((TWELVE - 500.0) / 2999, 0, 1) ** 2)


def test_a_modality_lut_comes_before_the_window():
    values = TWELVE.astype(np.int16) - 2048
    data = dicom_file(values=values, ModalityLUTSequence=lut(-2048, np.arange(4096)[::-1], 12), **FULL)
    check(data, 1 - PHANTOM)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (
            {"VOILUTFunction": "SIGMOID", "WindowCenter": 1500, "WindowWidth": 900},
            1 / (1 + np.exp(-4 * (TWELVE - 1500.0) / 900)),
        ),
        ({"WindowCenter": [1000, 3000], "WindowWidth": [800, 100]}, linear(TWELVE, 1000, 800)),
        ({"WindowCenter": [9000, 3000], "WindowWidth": [800, 900]}, linear(TWELVE, 3000, 900)),
        (
            {
                "VOILUTFunction": "LINEAR_EXACT",
                "RescaleSlope": 0.000244,
                "RescaleIntercept": 0,
                "WindowCenter": 0.5,
                "WindowWidth": 0.6,
            },
            (TWELVE * 0.000244 - 0.5) / 0.6 + 0.5,
        ),
    ],
    ids=["sigmoid", "first of several", "first that shows something", "linear exact"],
)
def test_window_functions(attributes, expected):
    check(dicom_file(values=TWELVE, **attributes), expected)


@pytest.mark.parametrize(
    "window",
    [
        {},
        {"WindowCenter": 2000, "WindowWidth": 0},
        {"WindowCenter": 30000, "WindowWidth": 50},
        {"WindowCenter": ""},
    ],
)
def test_without_a_usable_window_a_percentile_one_is_taken(window):
    values = TWELVE // 8 + 1000
    values[0, 0] = 4095  # one hot pixel must not darken the rest
    low, high = np.percentile(values, [0.5, 99.5])
    check(dicom_file(values=values, **window), (values - low) / (high - low))


def test_signed_twelve_bits_with_junk_above_them():
    signed = TWELVE.astype(np.int16) - 2048
    junk = (signed.view(np.uint16) & 0x0FFF) | (
        np.arange(signed.size, dtype=np.uint16).reshape(signed.shape) << 12
    )
    data = dicom_file(values=junk.view(np.int16), WindowCenter=0, WindowWidth=4096)
    decoded = decode("image", data, KEYS)
    assert np.array_equal(decoded.values, signed)
    assert decoded.header.PixelData == signed.tobytes()  # an overlay in those bits would be gone
    check(data, PHANTOM)


@pytest.mark.parametrize(
    "command",
    [
        ["dcmconv", "+ti"],
        ["dcmconv", "+tb"],
        ["dcmconv", "+td"],
        ["dcmconv", "-F", "+ti"],
        ["dcmconv", "-F", "+te"],
        ["dcmcrle"],
        ["dcmcjpeg", "+e1"],
        ["dcmcjpeg", "+el"],
        ["dcmcjpls"],
    ],
    ids=" ".join,
)
def test_lossless_syntaxes_as_dcmtk_writes_them(command, tmp_path):
    table = np.arange(4096)[::-1]
    (tmp_path / "in").write_bytes(dicom_file(values=TWELVE, VOILUTSequence=lut(0, table, 12)))
    subprocess.run([need(command[0]), *command[1:], tmp_path / "in", tmp_path / "out"], check=True)
    data = (tmp_path / "out").read_bytes()
    assert np.array_equal(decode("image", data, KEYS).values, TWELVE)
    check(data, 1 - PHANTOM)


SYNTAXES = {
    "JPEG 8": lambda: compressed(
        uid.JPEGBaseline8Bit,
        picture_file(EIGHT, "JPEG", quality=100),
        EIGHT,
        8,
        WindowCenter=128,
        WindowWidth=256,
    ),
    "JPEG 12": lambda: compressed(
        uid.JPEGExtended12Bit, imagecodecs.jpeg8_encode(TWELVE, level=100, bitspersample=12)
    ),
    "JPEG-LS": lambda: compressed(uid.JPEGLSLossless, imagecodecs.jpegls_encode(TWELVE)),
    "JPEG 2000": lambda: compressed(uid.JPEG2000Lossless, picture_file(TWELVE, "JPEG2000", no_jp2=True)),
    "HTJ2K": lambda: compressed(uid.HTJ2KLossless, imagecodecs.htj2k_encode(TWELVE, reversible=True)),
}


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_compressed_syntaxes_whole_and_cut_off(syntax):
    data = SYNTAXES[syntax]()
    check(data, PHANTOM, tolerance=2)
    dataset = pydicom.dcmread(io.BytesIO(data))
    frame = next(pydicom.encaps.generate_frames(dataset.PixelData))
    dataset.PixelData = encapsulate([frame[: len(frame) * 2 // 3]])
    for damaged in (dicom_file(dataset), data[:-60]):
        with pytest.raises(Unreadable, match="cut off"):
            shown(damaged)


def test_another_syntax_is_refused_by_name():
    with pytest.raises(Unreadable, match="MPEG2 Main Profile"):
        shown(compressed(uid.MPEG2MPML, b"video"))


def test_odd_but_real_files_are_accepted():
    data = dicom_file(values=TWELVE, SpecificCharacterSet="ISO_IR 100", **FULL)
    for variant in (data[128:], data[132:], data.replace(b"ISO_IR 100", b"ISO IR-100"), data + b"\0"):
        check(variant, PHANTOM)
    odd = EIGHT[:47, :63].copy()
    check(dicom_file(values=odd, bits=8, WindowCenter=128, WindowWidth=256), odd / 255)
    assert decode("image", data, KEYS).spacing is None
    assert decode("image", dicom_file(ImagerPixelSpacing=[0.1, 0.2]), KEYS).spacing == [0.1, 0.2]


def test_a_malformed_attribute_does_not_lose_the_image():
    data = dicom_file(values=TWELVE, KVP="125.50", ExposureTime="1234", **FULL)
    check(data.replace(b"125.50", b"125,50").replace(b"IS\4\0001234", b"IS\4\00012ms"), PHANTOM)


def test_cut_off_is_rejected_and_a_report_is_skipped():
    with pytest.raises(Unreadable, match="cut off") as caught:
        shown(dicom_file()[:-10])
    assert not isinstance(caught.value, NotAnImage)
    report = radiograph(SOPClassUID=uid.BasicTextSRStorage)
    del report.PixelData, report.Rows
    with pytest.raises(NotAnImage, match="Basic Text SR"):
        shown(dicom_file(report))


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("top", [65535, 4095])
def test_sixteen_bits_keep_their_depth(format, top):
    values = np.rint(PHANTOM * top).astype(np.uint16)
    encode = (
        imagecodecs.png_encode
        if format == "PNG"
        else lambda rgb: imagecodecs.tiff_encode(rgb, photometric="rgb")
    )
    for data in (picture_file(values, format), bytes(encode(np.dstack([values] * 3)))):
        assert np.array_equal(pixels_of(decode("image", data, KEYS).file()), values)
        check(data, PHANTOM)


@pytest.mark.parametrize("values", [EIGHT, TWELVE * 16])
def test_a_tiff_in_which_zero_is_white(values):
    check(bytes(imagecodecs.tiff_encode(~values, photometric="miniswhite")), PHANTOM)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P", "CMYK"])
def test_grey_in_any_mode(mode):
    check(picture_file(Image.fromarray(EIGHT).convert(mode), "TIFF" if mode == "CMYK" else "PNG"), PHANTOM)


def test_colour_is_kept_and_the_transparent_is_not():
    rgba = np.dstack([EIGHT, EIGHT[::-1], EIGHT, np.full_like(EIGHT, 255)])
    rgba[:5, :, 3] = 0
    check(picture_file(rgba), rgba[..., :3] * (rgba[..., 3:] > 0) / 255)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(3, np.rot90(EIGHT, 2)), (6, np.rot90(EIGHT)), (8, np.rot90(EIGHT, -1)), (2, EIGHT[:, ::-1])],
)
def test_exif_rotation_is_applied(format, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"quality": 100} if format == "JPEG" else {}
    check(picture_file(stored.copy(), format, exif=exif, **options), PHANTOM, tolerance=2)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_a_cut_off_raster_is_rejected(format):
    data = picture_file(EIGHT, format)
    with pytest.raises(Unreadable, match="cut off"):
        shown(data[: len(data) * 3 // 4])


@given(
    bits=st.integers(8, 16),
    signed=st.booleans(),
    inverted=st.booleans(),
    slope=st.sampled_from([1, 0.5, 3, -2]),
    intercept=st.integers(-2000, 2000),
    place=st.floats(0.2, 0.7),
    share=st.floats(0.1, 2),
)
def test_any_depth_sign_rescale_and_window(bits, signed, inverted, slope, intercept, place, share):
    values = (np.rint(PHANTOM * (2**bits - 1)) - signed * 2 ** (bits - 1)).astype(
        np.int16 if signed else np.uint16
    )
    real = values * float(slope) + intercept
    centre, width = round(real.min() + place * np.ptp(real)), round(share * np.ptp(real))
    header = {
        "RescaleSlope": slope,
        "RescaleIntercept": intercept,
        "WindowCenter": centre,
        "WindowWidth": width,
    }
    data = dicom_file(
        values=values, bits=bits, PhotometricInterpretation=f"MONOCHROME{2 - inverted}", **header
    )
    check(data, 1 - linear(real, centre, width) if inverted else linear(real, centre, width))


SEEDS = [dicom_file(values=TWELVE[:8, :8].copy(), VOILUTSequence=lut(0, range(9), 8), KVP=1, **FULL)]
SEEDS += [make() for make in SYNTAXES.values()] + [
    picture_file(EIGHT, kind) for kind in ("PNG", "JPEG", "TIFF")
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(len(SEEDS)))
@given(damage=st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=6))
def test_damage_gives_an_image_or_a_verdict(seed, damage):
    data = bytearray(SEEDS[seed])
    for where, byte in damage:
        data[int(where * min(len(data), 1100))] = byte
    assert verdict_of(bytes(data))


def verdict_of(data):
    try:
        return f"{shown(data).shape}"
    except Unreadable as error:
        return str(error)


@pytest.mark.filterwarnings("ignore")
def test_every_file_that_ships_with_pydicom():
    files = [path for path in (Path(pydicom.__file__).parent / "data").rglob("*") if path.is_file()]
    verdicts = {path.name: verdict_of(path.read_bytes()) for path in files}
    assert sum(verdict.startswith("(") for verdict in verdicts.values()) > 80
    assert "cut off" in verdicts["MR_truncated.dcm"]
    assert "15 frames" in verdicts["rtdose.dcm"]
    twins = [path for path in files if path.name.startswith("MR_small")]
    assert len({decode("image", path.read_bytes(), KEYS).digest for path in twins}) == 1 < len(twins)


def test_real_files():
    files = [*sample_data("dicom").iterdir(), *sample_data("veterinary").iterdir()]
    verdicts = {path.name: verdict_of(path.read_bytes()) for path in files}
    failed = {name: verdict for name, verdict in verdicts.items() if not verdict.startswith("(")}
    assert failed.keys() == {"ct_JPEGProcess10_12.dcm", "eCT_Supplemental.dcm"}
    assert "Process 10 and 12" in failed["ct_JPEGProcess10_12.dcm"]
    chest = shown((sample_data("dicom") / "RG1_J2KI.dcm").read_bytes())
    assert (
        chest[900:1100, 850:1000].mean() > chest[500:800, 400:600].mean() + 20
    )  # the spine outshines a lung
