"""Slips of the hand in the reading room lose nothing, and the screen says what is true."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.test_reading import answers, reads, room, saved
from tests.service.test_reads import statuses, two_views
from tests.support.browser import on_screen, press
from tests.support.ct import hounsfield, nifti
from tests.support.files import dicom_file, noise
from tests.support.programs import eventually
from tests.support.site import unique

OPEN_BOX = ("b", ".", "ArrowRight", "ArrowRight", "ArrowDown", "ArrowDown")


def marked(page, finding, answer):
    return expect(page.get_by_role("radiogroup", name=finding).get_by_label(answer))


def begin(site, visit, *files, **settings):
    project, _, page = room(site, visit, *files, **settings)
    return project, page, on_screen(page)


@pytest.mark.parametrize(
    "keys",
    [("1", "1", *OPEN_BOX, ".", "1", "1"), ("1", *OPEN_BOX), ("1", *OPEN_BOX, ".", "c", "Tab")],
    ids=["uncertain to present", "an open box", "tab from the comment"],
)
def test_marks_and_boxes_are_kept(site, visit, keys):
    project, page, _ = begin(site, visit)
    press(page, *keys, "Enter")
    saved(page)
    [read] = reads(site, project)
    assert (read["findings"]["Effusion"], len(read["boxes"])) == ("present", 1)


@pytest.mark.parametrize("reason", ["2", "3"])
def test_a_skip_is_undone_with_its_comment(site, visit, reason):
    project, page, first = begin(site, visit)
    press(page, "c")
    page.keyboard.type("Rotated")
    press(page, "Enter", "s", reason)
    second = on_screen(page, first)
    press(page, "z")
    expect(page.locator("#skipped")).to_contain_text("You skipped this")
    press(page, "s")
    expect(page.get_by_label("Comment")).to_have_value("Rotated")
    press(page, "1", "Enter")
    assert on_screen(page, first) == second
    saved(page)
    assert answers(site, project) == {first: ("1", "0")}


def test_an_abandoned_amendment_is_shown_as_unsaved_and_never_as_a_new_case(site, visit):
    project, page, first = begin(site, visit)
    press(page, "1", "Enter")
    second = on_screen(page, first)
    press(page, "z")
    assert on_screen(page, second) == first
    press(page, "2")
    expect(page.locator("#saving")).to_have_text("Changes not saved")
    press(page, "x")
    page.reload()
    assert on_screen(page) == second
    page.get_by_role("button", name="Show it").click()
    expect(page.locator("#heading")).to_contain_text("Amending")
    page.get_by_role("button", name="Discard changes").click()
    marked(page, "Mass", "absent").to_be_checked()
    assert len(reads(site, project)) == 1


def test_a_class_retired_in_mid_case_is_kept_and_shown(site, visit):
    project, page, first = begin(site, visit, findings=["a", "b", "c"], task="multiclass")
    press(page, "3")
    site.admin.change_finding(project, site.admin.findings(project)[2].id, retired=True)
    press(page, "Enter")
    on_screen(page, first)
    press(page, "z")
    expect(page.locator("#findings")).to_contain_text("c (retired)")
    assert reads(site, project)[0]["findings"]["c"] == "present"
    expect(
        visit(site.user("engineer", project), f"/projects/{project}/images?labelled=true").locator("#grid")
    ).to_contain_text("c (retired)")


def test_a_name_on_the_second_view_hides_that_one(site, visit):
    project = site.project(views=["PA"])
    frontal, lateral = two_views(site, project)
    page = visit(site.user("reader", project))
    on_screen(page)
    press(page, "v")
    assert on_screen(page, frontal) == str(lateral)
    press(page, "s", "3")
    assert on_screen(page, lateral) == str(frontal)
    expect(page.get_by_role("button", name="Other view")).to_be_hidden()
    saved(page)
    assert statuses(site, project) == {frontal: "ready", lateral: "held"}


@pytest.mark.parametrize(
    ("key", "code"), [("-", "Digit6"), ("+", "Digit1"), ("=", "Digit0")], ids=["French", "Swiss", "German"]
)
def test_zoom_keys_mark_nothing_on_other_keyboards(site, visit, key, code):
    _, page, _ = begin(site, visit, findings=list("abcdefghij"))
    before = page.locator("#readout").inner_text()
    page.dispatch_event("body", "keydown", {"key": key, "code": code})
    expect(page.locator("#readout")).not_to_have_text(before)
    expect(page.locator("#findings :checked")).to_have_count(0)
    page.dispatch_event("body", "keydown", {"key": "é", "code": "Digit2"})
    marked(page, "b", "present").to_be_checked()


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_the_window_on_show_is_the_files(site, visit, photometric):
    values = noise(top=2000, dtype=np.uint16) + 700
    _, page, _ = begin(
        site,
        visit,
        dicom_file(values=values, PhotometricInterpretation=photometric, WindowCenter=1500, WindowWidth=1000),
    )
    expect(page.locator("#readout")).to_contain_text("W 1000 L 1500")


def test_a_volume_that_met_an_outage_loads_and_cannot_be_submitted_before(site, visit):
    project = site.admin.create_project(
        unique("ct"), modality="ct", findings=["Large"], settings={"automatic_cycles": False}
    ).id
    site.admin.upload_images(project, [("a.nii.gz", nifti(hounsfield(32)))])
    page = visit(site.user("reader", project), "/account")
    page.route("**/images/*/file", lambda route: route.abort())
    page.goto(f"/projects/{project}/read")
    expect(page.locator("#message")).to_contain_text("Trying again")
    press(page, "n", "Enter")
    expect(page.locator("#refusal")).to_contain_text("Not all slices")
    page.unroute("**/images/*/file")
    expect(page.locator("#place")).not_to_contain_text("loading")
    press(page, "m", ".", "ArrowRight", ".")
    expect(page.locator("#readout")).to_contain_text("the file gives no unit")
    press(page, "Enter")
    saved(page)


def test_only_what_was_on_the_screen_is_audited_as_a_view(site, visit):
    project, page, first = begin(site, visit)
    expect(page.locator("#tally")).to_contain_text("You have read")
    lead = visit(site.user("engineer", project), f"/projects/{project}/images")

    def subjects(action):
        return {
            event.subject for event in site.admin.audit_events(action=action) if event.project_id == project
        }

    eventually(lambda: lead.title() and len(subjects("image.thumbnail")) == 4)
    assert (subjects("image.view"), len(subjects("image.prefetch"))) == ({first}, 2)
