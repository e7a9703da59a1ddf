"""C-STORE and C-ECHO, from dcmtk."""

import logging
import subprocess

import pytest
from pydantic import ValidationError
from pydicom import uid

from radloop.errors import Unavailable
from radloop.platform.settings import Settings
from radloop_api.dicom_receiver import receiving
from tests.support.ct import classic, hounsfield
from tests.support.files import dicom_file, noise, radiograph
from tests.support.programs import free_port, need
from tests.support.site import unique


@pytest.fixture
def dcmtk(site, monkeypatch, tmp_path):
    """Runs a dcmtk client against a receiver for two projects."""
    port, projects = free_port(), {"CHEST": site.project(), "VET": site.project()}
    titles = {
        "CHEST": site.admin.find_project(projects["CHEST"]).name,
        "VET": str(projects["VET"]),
        "GONE": "nothing",
    }
    callers = ["PACS", "NEAR@127.0.0.0/8", "FAR@192.0.2.1"]
    for name, value in {"dicom_port": port, "dicom_titles": titles, "dicom_callers": callers}.items():
        monkeypatch.setattr(site.backend.settings, name, value)

    def run(program, *files, calling="PACS", called="CHEST"):
        paths = [tmp_path / f"{n}.dcm" for n in range(len(files))]
        for path, data in zip(paths, files, strict=True):
            path.write_bytes(data)
        command = [need(program), "-v", "-aet", calling, "-aec", called, "127.0.0.1", str(port), *paths]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        return done.stdout + done.stderr

    with receiving(site.backend):
        yield run, projects


def test_only_listed_callers_and_titles_get_in(dcmtk):
    run, _ = dcmtk
    assert all("Echo Response (Success)" in run("echoscu", calling=caller) for caller in ("PACS", "NEAR"))
    assert all(
        "Calling AE Title Not Recognized" in run("echoscu", calling=caller) for caller in ("OTHER", "FAR")
    )
    assert all(
        "Called AE Title Not Recognized" in run("echoscu", called=title) for title in ("OTHER", "GONE")
    )


def test_the_called_title_picks_the_project(site, dcmtk, caplog):
    run, projects = dcmtk
    caplog.set_level(logging.DEBUG)
    first = dicom_file(PatientName="ZQXPLANT", SOPInstanceUID="1.2.19470203")
    assert run("storescu", first, first, dicom_file()).count("Store Response (Success)") == 3
    run("storescu", dicom_file(), called="VET")
    assert [site.admin.status(project).images for project in projects.values()] == [2, 1]
    assert "ZQXPLANT" not in caplog.text
    assert "19470203" not in caplog.text


def test_success_is_sent_only_for_what_is_stored(site, dcmtk, monkeypatch):
    run, projects = dcmtk
    report = radiograph(SOPClassUID=uid.BasicTextSRStorage)
    del report.PixelData, report.Rows
    assert "Warning: ElementsDiscarded" in run("storescu", dicom_file(report))
    assert "CannotUnderstand" in run("storescu", dicom_file(Rows=99))
    assert "cut off" in site.admin.audit_events(action="dicom.rejected", limit=1)[0].detail["reason"]

    with monkeypatch.context() as patch:
        patch.setattr("radloop_api.dicom_receiver.MAX_FILE_BYTES", 0)
        assert "(Success)" not in run("storescu", dicom_file(values=noise((2000, 2000), 4096, "uint16")))

    def away(key, data):
        raise Unavailable("The object store does not answer.")

    monkeypatch.setattr(site.backend.objects, "put", away)
    assert "OutOfResources" in run("storescu", dicom_file())
    assert site.admin.status(projects["CHEST"]).images == 0


def test_it_is_off_by_default_and_never_open_to_all():
    assert Settings().dicom_port is None
    with pytest.raises(ValidationError, match="RADLOOP_DICOM_CALLERS"):
        Settings(dicom_port=11112, dicom_titles="CHEST=1")


def test_a_ct_series_arrives_slice_by_slice(site, dcmtk):
    run, _ = dcmtk
    project, slices = (
        site.admin.create_project(unique("ct"), modality="ct", findings=["Large"]).id,
        classic(hounsfield()),
    )
    site.backend.settings.dicom_titles["CT"] = str(project)
    assert run("storescu", *slices[::-1], called="CT").count("Store Response (Success)") == len(slices)
    [image] = site.admin.images(project).images
    assert site.admin.complete(image.id).frames == len(slices)
