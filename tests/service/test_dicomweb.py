"""QIDO-RS, WADO-RS and STOW-RS, as `dicomweb-client` uses them."""

import io
from contextlib import closing

import numpy as np
import pytest
from dicomweb_client import DICOMwebClient
from pydicom import Dataset, dcmread, uid
from requests import HTTPError, Session

from radloop.workflows.dicomweb.multipart import join_parts
from tests.support.files import dicom_file, noise, picture_file, pixels_of, radiograph
from tests.support.site import Site, refused


def viewer(site, project, client=None):
    session = Session()
    session.trust_env = False
    token = {"Authorization": (client or site.admin).http.headers["Authorization"]}
    return DICOMwebClient(f"{site.url}/api/v1/projects/{project}/dicomweb", session=session, headers=token)


def parsed(matches):
    return [Dataset.from_json(match) for match in matches]


def study(*views):
    shared = {"StudyInstanceUID": uid.generate_uid(), "PatientID": uid.generate_uid()[-9:]}
    return [dcmread(io.BytesIO(dicom_file(ViewPosition=view, **shared))) for view in views]


def test_store_search_and_retrieve(site):
    project, sent = site.project(), study("PA", "LL")
    web = viewer(site, project)
    reply = web.store_instances(sent + study("AP"))
    assert [each.ReferencedSOPInstanceUID for each in reply.ReferencedSOPSequence[:2]] == [
        each.SOPInstanceUID for each in sent
    ]

    studies = parsed(web.search_for_studies())
    assert sorted(each.NumberOfStudyRelatedInstances for each in studies) == [1, 2]
    assert web.search_for_studies(search_filters={"PatientID": sent[0].PatientID}) == []
    assert parsed(web.search_for_studies(limit=1, offset=1)) == studies[1:]
    [lateral] = parsed(web.search_for_instances(search_filters={"00185101": "L*"}))
    ids = (lateral.StudyInstanceUID, lateral.SeriesInstanceUID, lateral.SOPInstanceUID)
    assert (
        len(
            web.search_for_studies(search_filters={"PatientID": lateral.PatientID, "ModalitiesInStudy": "CR"})
        )
        == 1
    )
    assert (
        len(web.search_for_series(ids[0]))
        == len(web.retrieve_study(ids[0]))
        == len(web.retrieve_study_metadata(ids[0]))
        == 2
    )

    instance = web.retrieve_instance(*ids)
    assert np.array_equal(instance.pixel_array, sent[1].pixel_array)
    assert web.retrieve_series(*ids[:2]) == [instance]
    [metadata] = web.retrieve_series_metadata(*ids[:2])
    assert metadata["00280010"]["Value"] == [16]
    assert (
        web.retrieve_instance_frames(*ids, [1])
        == web.retrieve_bulkdata(metadata["7FE00010"]["BulkDataURI"])
        == [sent[1].PixelData]
    )
    assert pixels_of(web.retrieve_instance_rendered(*ids, media_types=("image/jpeg",))).shape == (16, 16)
    assert site.admin.audit_events(limit=1)[0].action == "image.view"
    with pytest.raises(HTTPError, match="406"):
        web.retrieve_instance(*ids, media_types=(("application/dicom", uid.JPEG2000),))


def test_a_png_is_served_as_a_secondary_capture(site):
    project, pixels = site.project(), noise((15, 15))
    site.admin.upload_images(project, [("a.png", picture_file(pixels))])
    web = viewer(site, project)
    [found] = parsed(web.search_for_instances())
    ids = (found.StudyInstanceUID, found.SeriesInstanceUID, found.SOPInstanceUID)
    assert np.array_equal(web.retrieve_instance(*ids).pixel_array, pixels)
    assert web.retrieve_instance_frames(*ids, [1]) == [pixels.tobytes()]


def test_a_reader_sees_only_the_study_of_their_task_and_nobody_sees_held_images(site):
    project = site.project(views=["PA"])
    web, reader = viewer(site, project), site.user("reader", project)
    web.store_instances(study("PA", "LL") + study("PA", "LL"))
    site.admin.upload_images(project, [("held", dicom_file(BurnedInAnnotation="YES"))])
    theirs = viewer(site, project, reader)
    assert theirs.search_for_studies() == []
    reader.next_task(project)
    [given] = parsed(theirs.search_for_studies())
    assert sorted(each.ViewPosition for each in theirs.retrieve_study(given.StudyInstanceUID)) == ["LL", "PA"]
    [other] = {each.StudyInstanceUID for each in parsed(web.search_for_studies())} - {given.StudyInstanceUID}
    with pytest.raises(HTTPError, match="404"):
        theirs.retrieve_study(other)


def test_stow_says_which_instances_failed(site):
    project, good = site.project(), radiograph()

    def store(parts, path=""):
        content_type, body = join_parts("application/dicom", parts)
        url = f"/projects/{project}/dicomweb/studies{path}"
        reply = site.admin.http.post(url, content=b"".join(body), headers={"Content-Type": content_type})
        failed = reply.json().get("00081198", {}).get("Value", [])
        return reply.status_code, len(failed)

    assert store([dicom_file(good), dicom_file()[:-9], b"junk"]) == (202, 2)
    assert store([dicom_file(good)], f"/{good.StudyInstanceUID}") == (200, 0)
    assert store([dicom_file()], f"/{good.StudyInstanceUID}") == (409, 1)
    assert site.admin.status(project).images == 1
    with refused(422, "multipart/related"):
        site.admin.request("POST", f"/projects/{project}/dicomweb/studies", content=dicom_file())


def test_only_listed_viewers_may_read_across_origins(tmp_path):
    with (
        closing(Site(data_dir=tmp_path, viewer_origins="https://viewer.example")) as site,
        site.anonymous() as http,
    ):

        def preflight(origin, method="GET", header="authorization"):
            asked = {
                "Origin": origin,
                "Access-Control-Request-Method": method,
                "Access-Control-Request-Headers": header,
            }
            return http.options("/api/v1/projects/1/dicomweb/studies", headers=asked)

        allowed = preflight("https://viewer.example")
        assert allowed.is_success
        assert "access-control-allow-credentials" not in allowed.headers
        assert not preflight("https://other.example").is_success
        assert not preflight("https://viewer.example", "POST", "x-radloop-page").is_success
