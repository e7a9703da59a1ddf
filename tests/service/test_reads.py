"""A read belongs to whoever made it, is made against what they saw, and is not lost. Promises 4, 10 and 11."""

import csv
import io
import json

import numpy as np
import pytest

from tests.support.files import dicom_file, noise
from tests.support.site import ABSENT, drain, page_headers, refused, unique

MASS = ABSENT | {"Mass": "present"}


def reading(site, images=2, **settings):
    project = site.project(**settings)
    site.add_images(project, images)
    reader = site.user("reader", project)
    return project, reader, reader.next_task(project)


def statuses(site, project):
    return {image.id: image.status for image in site.admin.images(project).images}


def two_views(site, project):
    same = {"StudyInstanceUID": "1.2.3." + str(project), "PatientID": "one"}
    files = [("a.dcm", dicom_file(ViewPosition=view, **same)) for view in ("PA", "LL")]
    return [each.image_id for each in site.admin.upload_images(project, files)]


def test_a_request_by_cookie_must_say_whose_it_is(site):
    name, http = site.admin.create_user(unique("Zoë Ł"), "reader").name, site.anonymous()
    project = site.project()
    site.admin.add_member(project, name)
    http.post("/api/v1/session/link", json={"token": site.admin.create_link(name).url.split("#")[1]})
    path = f"/api/v1/projects/{project}/queue/next"
    replies = [
        http.post(path, headers=each)
        for each in (page_headers(name), page_headers("admin"), {"X-Radloop-Page": "1"})
    ]
    assert [reply.status_code for reply in replies] == [204, 401, 401]
    assert http.get("/api/v1/me", headers=page_headers("admin")).status_code == 401


def test_a_stale_answer_is_refused_and_a_late_retry_changes_nothing(site):
    _, reader, task = reading(site)
    assert reader.submit_read(task.task_id, MASS, based_on=0).revision == 1
    with refused(409, "another tab"):
        reader.submit_read(task.task_id, ABSENT, based_on=0)
    assert reader.submit_read(task.task_id, ABSENT, based_on=1).revision == 2
    retried = reader.submit_read(task.task_id, MASS, based_on=0)
    assert (retried.revision, retried.findings) == (2, ABSENT)


def test_a_finding_retired_in_mid_case_or_before_an_amendment_keeps_its_answer_and_box(site):
    project, reader, task = reading(site)
    mass, box = site.admin.findings(project)[1], {"finding": "Mass", "x": 1, "y": 1, "width": 4, "height": 4}
    site.admin.change_finding(project, mass.id, retired=True)
    reader.submit_read(task.task_id, MASS, boxes=[box])
    amended = reader.submit_read(task.task_id, {"Effusion": "present"})
    assert (amended.findings, len(amended.boxes)) == ({"Effusion": "present", "Mass": "present"}, 1)
    assert reader.submit_read(task.task_id, {"Effusion": "present"}).revision == 2
    rows = csv.DictReader(io.StringIO(site.exported(project, "reads-csv").decode("utf-8-sig")))
    assert [row["Mass"] for row in rows] == ["1", "1"]
    site.admin.change_finding(project, mass.id, retired=False)
    assert site.labels(project)[str(task.image_id)]["Mass"] == "1"


def test_a_retired_class_stays_the_answer_until_another_is_chosen(site):
    project, reader, task = reading(site, findings=["a", "b", "c"], task="multiclass")
    reader.submit_read(task.task_id, {"c": "present"})
    site.admin.change_finding(project, site.admin.findings(project)[2].id, retired=True)
    assert site.admin.images(project, labelled=True).images[0].retired_findings == {"c": "present"}
    assert (
        reader.submit_read(task.task_id, {"a": "absent", "b": "absent"}, comment="x").findings["c"]
        == "present"
    )
    assert reader.submit_read(task.task_id, {"a": "present"}).findings == {
        "a": "present",
        "b": "absent",
        "c": "absent",
    }


def test_a_name_on_another_view_holds_that_view_and_the_case_goes_on(site):
    project = site.project(views=["PA"])
    frontal, lateral = two_views(site, project)
    reader = site.user("reader", project)
    task = reader.next_task(project)
    [stranger] = site.add_images(project, 1)
    with refused(422, "not a view"):
        reader.skip(task.task_id, "visible_identifier", image_id=stranger)
    reader.skip(task.task_id, "visible_identifier", image_id=lateral)
    assert statuses(site, project) == {frontal: "ready", lateral: "held", stranger: "ready"}
    with refused(403):
        reader.rendered(lateral)
    assert reader.next_task(project).task_id == task.task_id


@pytest.mark.parametrize("reason", ["poor_quality", "visible_identifier"])
def test_a_skip_keeps_its_comment_and_can_be_undone_until_someone_else_acts(site, reason):
    project, reader, task = reading(site)
    reader.skip(task.task_id, reason, comment="Rotated")
    assert reader.request("GET", f"/projects/{project}/queue").json()["recent_tasks"] == [str(task.task_id)]
    assert [(each.reason, each.comment) for each in site.admin.open_case(task.image_id).skips] == [
        (reason, "Rotated")
    ]
    for _ in range(2):
        reader.undo_skip(task.task_id)
    assert (statuses(site, project)[task.image_id], reader.next_task(project).task_id) == (
        "ready",
        task.task_id,
    )

    reader.skip(task.task_id, "poor_quality")
    site.admin.review(project, "hold", [task.image_id])
    with refused(409, "only an engineer"):
        reader.undo_skip(task.task_id)


SIGHTS = {
    "list": lambda engineer, project, image: engineer.images(project),
    "image": lambda engineer, project, image: engineer.request("GET", f"/images/{image}"),
    "export": lambda engineer, project, image: engineer.export(project, io.BytesIO(), "reads-csv"),
    "flag": lambda engineer, project, image: engineer.flags(project),
}


@pytest.mark.parametrize("sight", SIGHTS)
def test_whoever_has_seen_a_first_read_is_not_given_the_second(site, sight):
    project, reader, task = reading(site, reads_per_image=2, evaluation_reads_per_image=2)
    reader.submit_read(task.task_id, MASS)
    reader.flag(task.task_id, "A large mass")
    engineer = site.user("engineer", project)
    assert engineer.next_task(project).image_id == task.image_id
    SIGHTS[sight](engineer, project, task.image_id)
    given = [each.image_id for each in drain(engineer, project)]
    assert len(given) == 1 and task.image_id not in given
    assert site.user("reader", project).next_task(project).image_id == task.image_id


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("function", ["LINEAR", "SIGMOID"])
def test_the_viewer_is_told_the_files_own_window(embedded_site, photometric, function):
    window = {"WindowCenter": 1500, "WindowWidth": 1000, "VOILUTFunction": function}
    file = dicom_file(
        values=noise(top=2000, dtype=np.uint16) + 700, PhotometricInterpretation=photometric, **window
    )
    [image] = embedded_site.admin.upload_images(embedded_site.project(), [("a.dcm", file)])
    layout = json.loads(
        embedded_site.admin.request("GET", f"/images/{image.image_id}/pixels").headers["Radloop-Layout"]
    )
    assert layout["window"] == ([2000, 1000] if photometric == "MONOCHROME1" else [1000, 2000])
