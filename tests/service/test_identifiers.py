"""Promise 5: no identifier is written anywhere but the encrypted link table."""

import logging
import tempfile

import pydicom
from PIL import Image, PngImagePlugin
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.support.files import dicom_file, item, noise, picture_file, radiograph, zip_file
from tests.support.site import drain, refused

MARK = "ZQXPLANTED"
SOURCE_UID = "1.2.3.987654321.123456789"


def planted_dicom():
    deep = item(CodeValue="1", PatientName=MARK, ReferencedSOPInstanceUID=SOURCE_UID, PersonAddress=MARK)
    deep.private_block(0x0011, MARK, create=True).add_new(0x01, "LO", MARK)
    dataset = radiograph(
        PatientName=f"{MARK}^A",
        PatientID=f"{MARK}-1",
        AccessionNumber=MARK,
        InstitutionName=MARK,
        ImageComments=MARK,
        StudyDescription=MARK,
        PatientBirthDate="19470203",
        SOPInstanceUID=f"{SOURCE_UID}.1",
        StudyInstanceUID=f"{SOURCE_UID}.2",
        AnatomicRegionSequence=[item(AnatomicRegionModifierSequence=[deep])],
        IconImageSequence=[item(PatientName=MARK)],
    )
    dataset.private_block(0x0009, "VENDOR", create=True).add_new(0x01, "OB", MARK.encode())
    dataset.add_new(0x00189999, "LO", MARK)  # public, but unknown to the dictionary
    dataset.add_new(0x60000022, "LO", MARK)
    dataset.add_new(0x60003000, "OW", MARK.encode())
    dataset.add_new(0xFFFCFFFC, "OB", MARK.encode())
    dataset.preamble = MARK.encode().ljust(128)
    dataset.file_meta.SourceApplicationEntityTitle = MARK
    return dicom_file(dataset)


def planted_files():
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x013B] = MARK
    text.add_text("Author", MARK)
    in_stream = radiograph(noise(), bits=8)
    in_stream.PixelData = encapsulate([picture_file(noise(), "JPEG", comment=MARK, exif=exif)])
    in_stream.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    files = {
        "a.dcm": planted_dicom(),
        "b.png": picture_file(noise(), pnginfo=text, exif=exif) + MARK.encode(),
        "c.jpg": picture_file(noise(), "JPEG", exif=exif, comment=MARK),
        "d.tif": picture_file(noise(), "TIFF", description=MARK),
        "e.dcm": dicom_file(in_stream),
        "f.zip": zip_file({f"{MARK}/g.png": picture_file(noise())}),
        "broken.dcm": planted_dicom()[:-400],
    }
    assert all(MARK.encode() in data for data in files.values())
    return [(f"{MARK}/{MARK}-{name}", data) for name, data in files.items()]


def test_planted_identifiers_reach_no_object_row_log_or_export(own_site, caplog, recwarn):
    caplog.set_level(logging.INFO)
    site, files = own_site, planted_files()
    project = site.project()
    results = site.admin.upload_images(project, files, [f"{MARK}-{n}" for n in range(len(files))])
    assert [result.status for result in results] == ["accepted"] * 6 + ["rejected"]
    table = site.add_table(
        project, "file,patient,findings", f"{MARK}-b.png,{MARK}-9,Mass", f"{MARK}-x.png,{MARK},Mass"
    )
    assert table.imported == 1
    site.add_images(project, 10)
    drain(site.admin, project)
    site.cycle(project)
    site.predict(project, files)

    logs = (caplog.text + str([str(warning.message) for warning in recwarn])).encode()
    everything = (site.everything_stored() + site.exported(project) + logs).lower()
    assert str(results[0].image_id).encode() in everything
    for secret in (MARK, SOURCE_UID, "19470203"):
        assert secret.lower().encode() not in everything


def test_uploads_are_never_spooled_to_disk(embedded_site, monkeypatch):
    spooled = []
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda self: spooled.append(self))
    large = dicom_file(values=noise((1200, 1200), 4096, "uint16"))
    [result] = embedded_site.admin.upload_images(embedded_site.project(), [("large.dcm", large)])
    assert (result.status, spooled) == ("accepted", [])


def test_pseudonyms_keep_a_study_together(site, tmp_path):
    project = site.project()
    header = {
        "PatientID": "123",
        "StudyInstanceUID": SOURCE_UID,
        "ViewPosition": "PA",
        "BodyPartExamined": "CHEST",
    }
    stored = []
    for result in site.admin.upload_images(project, [(name, dicom_file(**header)) for name in "ab"]):
        (tmp_path / "stored").write_bytes(site.admin.file(result.image_id))
        stored.append(pydicom.dcmread(tmp_path / "stored"))
    first, second = stored
    assert first.PatientID == second.PatientID != "123"
    assert first.StudyInstanceUID == second.StudyInstanceUID != SOURCE_UID
    assert first.SOPInstanceUID != second.SOPInstanceUID
    assert (first.ViewPosition, first.BodyPartExamined, first.PatientIdentityRemoved) == (
        "PA",
        "CHEST",
        "YES",
    )
    assert "BurnedInAnnotation" not in first


def test_source_names_need_a_permission_and_leave_a_trace(site):
    project, data = site.project(), dicom_file(PatientID="P-1")
    first, second = site.admin.upload_images(project, [("cd/IM1", data), ("copy.dcm", data)])
    assert (second.status, second.image_id) == ("duplicate", first.image_id)
    with refused(403, "can_reidentify"):
        site.admin.request("GET", f"/images/{first.image_id}/source")
    allowed = site.user("engineer", project, can_reidentify=True)
    sources = allowed.request("GET", f"/images/{first.image_id}/source").json()
    assert {(source["file"], source["patient_id"]) for source in sources} == {
        ("cd/IM1", "P-1"),
        ("copy.dcm", "P-1"),
    }
    [event] = site.admin.audit_events(action="image.reidentify", limit=1)
    assert (event.user, event.subject) == (allowed.me().name, str(first.image_id))
