import io

import pydicom
import pytest
from dicomanonymizer.dicom_anonymization_databases import dicomfields_2026c as profile
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.datadict import DicomDictionary
from pydicom.dataset import Dataset

from radloop.imaging.radiograph.decode import decode
from radloop.platform.keys import Keys
from tests.support.files import dicom_file, item, radiograph

KEYS = Keys("a key for tests")
PLANTS = {
    "DA": "19470203",
    "DT": "19470203",
    "TM": "194702.03",
    "UI": "1.2.19470203",
    "AS": "194Y",
    "OB": b"ZQXPLANT",
}
PLANTS |= dict.fromkeys(("AE", "CS", "LO", "LT", "PN", "SH", "ST", "UC", "UR", "UT"), "ZQXPLANT")
IN_PROFILE = [
    (number, DicomDictionary[number][0])
    for tag in profile.ALL_TAGS
    if len(tag) == 2 and tag[0] > 4 and (number := tag[0] << 16 | tag[1]) in DicomDictionary
    if DicomDictionary[number][0] in PLANTS
]
SEQUENCES = [tag for tag, entry in DicomDictionary.items() if entry[0] == "SQ" and 4 < tag >> 16 < 0x5000]


def stored(dataset):
    data = dicom_file(dataset)
    plants = (b"ZQXPLANT", b"19470203", b"194702.03", b"194Y")  # six digits turn up in random UIDs
    assert any(plant in data for plant in plants)
    file = decode("image", data, KEYS).file()
    assert not any(plant in file for plant in plants)
    return pydicom.dcmread(io.BytesIO(file))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_every_attribute_of_the_profile_at_once(syntax):
    dataset = radiograph(SOPInstanceUID="1.2.3", KVP=120, ViewPosition="AP")
    dataset.AnatomicRegionSequence = [nested := item(CodeValue="51185008")]
    for tag, vr in IN_PROFILE:
        for target in (dataset, nested):
            target.add_new(tag, vr, PLANTS[vr])
    dataset.file_meta.TransferSyntaxUID = syntax
    clean = stored(dataset)
    assert len(IN_PROFILE) > 500
    assert (clean.KVP, clean.ViewPosition, clean.AnatomicRegionSequence[0].CodeValue) == (
        120,
        "AP",
        "51185008",
    )


@given(
    path=st.lists(st.sampled_from(SEQUENCES), max_size=5),
    plant=st.sampled_from(IN_PROFILE)
    | st.tuples(st.integers(0x00091000, 0x0009FFFF), st.sampled_from(["LO", "OB", "PN"])),
    implicit=st.booleans(),
)
def test_a_name_at_any_depth(path, plant, implicit):
    inner = dataset = radiograph(SOPInstanceUID="1.2.3")
    for tag in path:
        inner.add_new(tag, "SQ", [Dataset()])
        inner = inner[tag][0]
    inner.add_new(*plant, PLANTS[plant[1]])
    dataset.file_meta.TransferSyntaxUID = (
        uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    )
    assert stored(dataset).PatientIdentityRemoved == "YES"


def test_what_the_profile_does_not_list_but_could_identify():
    dataset = radiograph(EvaluatorName="ZQXPLANT", ExpiryDate="19470203", DetectorDescription="ZQXPLANT")
    dataset.add_new("KVP", "LO", "ZQXPLANT")
    assert stored(dataset).Modality == "CR"


def test_references_between_files_survive_and_depend_on_the_key():
    first = dicom_file(SOPInstanceUID="1.2.3")
    reference = item(
        ReferencedSOPClassUID=uid.ComputedRadiographyImageStorage, ReferencedSOPInstanceUID="1.2.3"
    )
    [kept] = decode("image", dicom_file(SourceImageSequence=[reference]), KEYS).header.SourceImageSequence
    assert kept.ReferencedSOPClassUID == uid.ComputedRadiographyImageStorage
    assert kept.ReferencedSOPInstanceUID == decode("image", first, KEYS).header.SOPInstanceUID
    assert kept.ReferencedSOPInstanceUID != decode("image", first, Keys("another")).header.SOPInstanceUID
