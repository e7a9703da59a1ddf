"""A stale form, a second click or a second person gets a conflict, and never a silent overwrite. Promise 11."""

import json
from functools import partial

from radloop.rules.instance.presence import Presence
from radloop.schemas.jobs import JobQueue
from tests.service.test_reads import MASS, reading, statuses
from tests.support.files import dicom_file
from tests.support.site import ABSENT, drain, page_headers, refused, unique

PASSWORD = "a long enough phrase"


def box(finding, x):
    return {"finding": finding, "x": x, "y": 1, "width": 4, "height": 4}


def disputed(site):
    """Both readers boxed a mass, and one an effusion too."""
    project, first, task = reading(site, 1, reads_per_image=2, evaluation_reads_per_image=2)
    second = site.user("reader", project)
    first.submit_read(task.task_id, MASS, boxes=[box("Mass", 1)])
    both = dict.fromkeys(ABSENT, "present")
    second.submit_read(second.next_task(project).task_id, both, boxes=[box("Mass", 2), box("Effusion", 3)])
    return project, task.image_id


def test_a_second_lead_cannot_overwrite_an_adjudication_unseen_and_it_can_be_reopened(site):
    project, image = disputed(site)
    other = site.user("engineer", project)
    opened = other.open_case(image).revision
    site.admin.adjudicate(image, MASS)
    for extras in ({}, {"based_on": opened}):
        with refused(409, "admin has settled"):
            other.adjudicate(image, ABSENT, **extras)
        with refused(409):
            other.reopen_case(image, **extras)
    other.adjudicate(image, ABSENT, based_on=other.open_case(image).revision)
    assert (site.labels(project)[str(image)]["Mass"], other.disputes(project).total) == ("0", 0)

    [settled] = other.request("GET", f"/projects/{project}/adjudications").json()
    for _ in range(2):
        site.admin.reopen_case(image, based_on=settled["revision"])
    row = site.labels(project)[str(image)]
    assert (row["Effusion"], row["Mass"], other.disputes(project).image_ids) == ("-1", "1", [image])
    assert [read.source for read in other.open_case(image).reads] == ["reader"] * 2


def test_settling_keeps_the_readers_boxes_unless_they_are_redrawn_or_the_finding_is_absent(site):
    project, image = disputed(site)

    def boxes():
        return sorted(each["bbox"][0] for each in json.loads(site.exported(project, "coco"))["annotations"])

    site.admin.adjudicate(image, MASS)
    assert boxes() == [1, 2]
    site.admin.adjudicate(image, dict.fromkeys(ABSENT, "present"), boxes=[box("Mass", 9)])
    assert boxes() == [3, 9]


def test_flagging_again_keeps_the_first_comment(site):
    project, reader, task = reading(site)
    for comment in ("Free air", "And a fracture", "Free air"):
        reader.flag(task.task_id, comment)
    assert [flag.comment for flag in site.admin.flags(project)] == ["And a fracture", "Free air"]


def test_a_stale_change_of_settings_or_of_a_user_is_refused(site):
    project = site.project()
    seen = site.admin.find_project(project).settings.model_dump()
    site.admin.change_settings(project, batch_size=7)
    assert site.admin.change_settings(project, strategy="random", based_on=seen).settings.batch_size == 7
    with refused(409, "`batch_size` to “7”"):
        site.admin.change_settings(project, batch_size=9, based_on=seen)
    user = site.admin.create_user(unique("user"), "reader")
    site.admin.change_user(user.name, role="engineer")
    with refused(409, "`role`"):
        site.admin.change_user(user.name, role="admin", based_on=user.model_dump())


def test_views_that_would_empty_the_queue_are_refused(site):
    with refused(422, "PA, AP"):
        site.project(views=["PA AP"])
    project = site.project()
    site.admin.upload_images(
        project, [("a.dcm", dicom_file(ViewPosition=view)) for view in ("PA", "AP AXIAL")]
    )
    for views, cause in ((["PA AP"], "list them apart"), (["PS"], "They have AP AXIAL, PA")):
        with refused(422, cause):
            site.admin.change_settings(project, views=views)
    assert site.admin.change_settings(project, views=["ap axial", "LL"]).settings.views == ["AP AXIAL", "LL"]


def test_a_worker_tries_an_encoder_before_it_is_saved(own_site):
    site, project = own_site, own_site.project(encoder="resnet18.a1_in1k")
    Presence(site.backend, "worker", queues=list(JobQueue), device="cpu").show()
    for name in ("resnet81", "local:tinny"):
        with refused(422, "encoder: .*(resnet81|tinny)"):
            site.asking(partial(site.admin.change_settings, project, encoder=name))
    assert (
        site.asking(partial(site.admin.change_settings, project, encoder="local:tiny")).settings.encoder
        == "local:tiny"
    )


def test_a_review_acts_on_the_images_that_were_confirmed_or_on_none(site):
    project = site.project()
    site.add_images(project, 3)
    preview = site.admin.preview_review(project, "discard", labelled=False)
    assert (preview.changed, set(statuses(site, project).values())) == (3, {"ready"})
    site.add_images(project, 1)
    with refused(409, "other images"):
        site.admin.review(project, "discard", confirm=preview.confirm, labelled=False)
    assert set(statuses(site, project).values()) == {"ready"}


def test_an_exclusion_outlasts_a_hold(site):
    project = site.project()
    images = site.add_images(project, 2)
    site.admin.review(project, "exclude", images[:1])
    for action in ("hold", "release"):
        site.admin.review(project, action, images)
    assert statuses(site, project) == {images[0]: "excluded", images[1]: "ready"}


def test_retired_images_are_not_listed_as_training(site):
    project = site.project()
    images = site.add_images(project, 2, patients=False)
    site.fix_splits(train=images[:1], test=images[1:])
    site.add_table(project, "file,Mass", "0.png,1", "1.png,1")
    site.add_table(project, "file,patient", "0.png,same", "1.png,same")
    for split, image in zip(("train", "retired"), images, strict=True):
        assert [each.id for each in site.admin.images(project, split=split).images] == [image]


def test_a_contact_sheet_cannot_reject_what_has_been_read_since(site):
    project = site.project()
    site.admin.upload_images(project, [("s.dcm", dicom_file(SyntheticData="YES")) for _ in range(2)])
    sheet = site.admin.contact_sheet(project)
    drain(site.user("reader", project), project, limit=1)
    with refused(409, "read meanwhile"):
        site.admin.judge_sheet(project, sheet)
    assert (set(statuses(site, project).values()), len(site.admin.contact_sheet(project))) == ({"ready"}, 1)


def redeem(site, http, name, **options):
    return http.post(
        "/api/v1/session/link", json={"token": site.admin.create_link(name).url.split("#")[1], **options}
    )


def test_a_link_does_not_replace_another_users_session_unasked(site):
    http, (first, second) = (
        site.anonymous(),
        (site.admin.create_user(unique("user"), "reader").name for _ in range(2)),
    )
    redeem(site, http, first)
    token = site.admin.create_link(second).url.split("#")[1]
    assert http.post("/api/v1/session/link", json={"token": token}).status_code == 409
    assert http.get("/api/v1/me").json()["name"] == first
    assert http.post("/api/v1/session/link", json={"token": token, "switch": True}).json()["name"] == second


def test_enabling_a_user_revives_nothing_and_trying_single_sign_on_keeps_their_password(site):
    user, http = site.user(), site.anonymous()
    name = user.me().name
    redeem(site, http, name)
    http.put(
        "/api/v1/me/password", json={"password": PASSWORD}, headers=page_headers(name)
    ).raise_for_status()
    for disabled in (True, False):
        site.admin.change_user(name, disabled=disabled)
    assert http.get("/api/v1/me").status_code == 401
    with refused(401):
        user.me()
    for sso, status in ((True, 401), (False, 200)):
        site.admin.change_user(name, sso=sso)
        assert http.post("/api/v1/session", json={"name": name, "password": PASSWORD}).status_code == status


def test_an_adjudication_settles_only_the_findings_that_it_answers(site):
    project, image = disputed(site)
    site.admin.adjudicate(image, {"Mass": "present"})
    assert site.admin.disputes(project).image_ids == [image]
