"""What radiographs' headers say, as other locales and devices write it."""

import jpeg_ls
import numpy as np
import pytest
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate
from pydicom.tag import Tag

from radloop.imaging.radiograph.decode import check_is_radiograph, decode
from radloop.imaging.retention import fields_of
from radloop.inputs.errors import NotAnImage
from radloop.platform.keys import Keys
from radloop.schemas.imaging import HeaderField
from tests.support.files import dicom_file, noise, radiograph


def decoded(dataset, retain=()):
    return decode("a.dcm", dicom_file(dataset), Keys("k"), retain)


def test_decimal_commas():
    dataset = radiograph()
    typed = {"PixelSpacing": b"0,143\\0,15", "WindowCenter": b"2000,5", "WindowWidth": b"1000,5"}
    for keyword, text in typed.items():
        dataset[Tag(keyword)] = RawDataElement(Tag(keyword), "DS", len(text), text, 0, False, True)
    dataset.set_original_encoding(False, True, "iso8859")
    film = decoded(dataset)
    assert (film.spacing, film.picture.window) == ([0.143, 0.15], (1500.25, 2500.75))


def test_a_pixel_aspect_ratio_reaches_the_viewer_but_is_no_spacing():
    film = decoded(radiograph(PixelAspectRatio=[2, 1]))
    assert (film.spacing, film.picture.samples()[1]["pixel_aspect"]) == (None, 2)


@pytest.mark.parametrize("interleave", [0, 1, 2])
def test_colour_jpeg_ls(interleave):
    values = noise((12, 16, 3))
    dataset = radiograph(values, 8, SamplesPerPixel=3, PhotometricInterpretation="RGB", PlanarConfiguration=0)
    ordered = values if interleave else np.moveaxis(values, -1, 0)
    stream = jpeg_ls.encode_buffer(ordered.tobytes(), 12, 16, 3, 8, interleave_mode=interleave)
    dataset.PixelData = encapsulate([bytes(stream)])
    dataset.file_meta.TransferSyntaxUID = uid.JPEGLSLossless
    assert (decoded(dataset).values == values).all()


@pytest.mark.parametrize("kind", [uid.SegmentationStorage, uid.RTDoseStorage, uid.CTImageStorage])
def test_other_kinds_of_image_are_no_radiographs(kind):
    with pytest.raises(NotAnImage, match="not a radiograph"):
        check_is_radiograph(decoded(radiograph(SOPClassUID=kind)).header)


@pytest.mark.parametrize(
    ("age", "band"),
    [
        ({"PatientAge": "067Y"}, "60-69"),
        ({"PatientAge": "018M"}, "0-9"),
        ({"PatientBirthDate": "19150606"}, "90+"),
    ],
)
def test_what_a_project_keeps_is_coarse_and_recorded(age, band):
    dataset = radiograph(
        PatientSex="F", InstitutionName="North", Manufacturer="Acme", StudyDate="20190605", **age
    )
    header = decoded(dataset, list(HeaderField)).header
    kept = {"age_band": band, "sex": "F", "site": "North", "manufacturer": "Acme", "year": 2019}
    assert fields_of(header, list(HeaderField)) == kept
    assert (header.StudyDate, header.get("PatientBirthDate") or None) == ("20190101", None)
    assert header.PatientAge in ("060Y", "000Y", "090Y")
    codes = [code.CodeValue for code in header.DeidentificationMethodCodeSequence]
    assert codes == ["113100", "113107", "113108", "113112"]
    plain = decoded(dataset).header
    assert (plain.PatientSex, plain.StudyDate, plain.InstitutionName) == (None, None, "REMOVED")
    assert "PatientAge" not in plain
