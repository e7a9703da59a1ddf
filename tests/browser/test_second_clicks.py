"""The pages of leads and admins, under a second click, a stray key or a stale view."""

from playwright.sync_api import expect

from radloop.rules.jobs.attempt import Attempt
from radloop.tables.jobs import Job
from tests.service.test_reads import statuses
from tests.service.test_serving import fitted_twice
from tests.support.browser import another_tab, answering, link_for, press
from tests.support.files import dicom_file
from tests.support.site import unique


def test_a_lead_sees_open_flags_at_sign_in_and_a_double_click_resolves_one(site, visit):
    project = site.project()
    site.add_images(project, 2)
    reader, lead = site.user("reader", project), site.user("engineer", project)
    site.admin.add_member(site.project(), lead.me().name)
    for prefetch in (False, True):
        reader.flag(reader.next_task(project, prefetch=prefetch).task_id, "Free air")
    page = visit(lead)
    page.get_by_role("link", name="Urgent flags open: 2").click()
    page.get_by_role("button", name="Mark resolved").first.dblclick(delay=200)
    expect(page.locator("#flags .badge")).to_have_text(["resolved", "open"])
    assert sum(flag.resolved_at is None for flag in site.admin.flags(project)) == 1


def test_erasing_names_the_patient_and_follows_the_form(site, visit):
    project, a, b = site.project(), unique("A"), unique("B")
    _, shared, other = site.add_images(project, 3, [a, b, b])
    site.add_table(project, "file,patient", f"1.png,{a}")
    page = visit(site.user("admin", project, can_reidentify=True), "/erase")
    asked = answering(page, lambda _: True)

    def find_and_settle():
        page.get_by_label("Patient id").fill(a)
        press(page, "Enter")
        expect(page.locator("#found")).to_contain_text(f"{b}, from")
        expect(page.get_by_role("button", name="Erase")).to_have_count(0)
        page.get_by_role("button", name="Not theirs").click()
        expect(page.get_by_role("button", name="Erase")).to_be_visible()

    find_and_settle()
    page.get_by_label("Patient id").fill(b)
    expect(page.get_by_role("button", name="Erase")).to_be_hidden()
    find_and_settle()
    page.get_by_role("button", name="Erase").click()
    expect(page.locator("#found")).to_contain_text(f"Erased: patient {a}")
    assert a in asked[0] and set(statuses(site, project)) == {shared, other}


def test_a_cancelled_discard_keeps_the_ticks_and_the_last_page_falls_back(site, visit):
    project = site.project()
    site.add_images(project, 50)
    page = visit(site.user("engineer", project), f"/projects/{project}/images?status=ready&offset=48")
    asked = answering(page, lambda question: "Delete" not in question)
    for place in (0, 1):
        page.locator("#grid input").nth(place).check()
    for _ in range(2):
        with page.expect_event("dialog"):
            page.get_by_role("button", name="Discard").click()
    assert asked == ["Delete the pixels of 2 images for good?"] * 2
    page.get_by_role("button", name="Exclude").click()
    expect(page.locator("#count")).to_have_text("1\N{EN DASH}48 of 48")


def test_trainings_stay_in_sight_and_the_version_in_service_can_be_pinned(site, visit):
    project = fitted_twice(site)
    training = site.admin.start_cycle(project, recipe="cagan")
    with site.backend.database.read() as db:
        job = db.get_one(Job, training.id)
    assert Attempt.claim(site.backend, job)
    for _ in range(11):
        site.admin.cancel_cycle(site.admin.start_cycle(project).id)
    page = visit(site.user("engineer", project), f"/projects/{project}/models")
    expect(page.locator("#cycles tbody tr").first).to_contain_text("cagan")
    page.get_by_role("button", name="Pin").click()
    expect(page.locator("#versions")).to_contain_text("in service, pinned")

    page.goto(f"/projects/{project}/synthetic")
    page.get_by_role("button", name="Generate a round").click()
    expect(page.locator("#running")).to_contain_text("running")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#running")).to_contain_text("cancelled")
    assert site.admin.cycle(training.id).state == "cancelled"


def test_one_more_enter_passes_no_contact_sheet_unseen(site, visit):
    project = site.project()
    site.admin.upload_images(project, [("s.dcm", dicom_file(SyntheticData="YES")) for _ in range(30)])
    page = visit(site.user("reader", project), f"/projects/{project}/sheet")
    page.get_by_role("button", name="Reject 0, keep 24").press("Enter")
    expect(page.get_by_role("button", name="Reject 0, keep 6")).to_be_visible()
    press(page, "Enter")
    page.wait_for_timeout(300)
    assert len(site.admin.contact_sheet(project)) == 6


def test_an_arrow_key_makes_no_admin_and_a_reset_link_does_not_take_the_admins_place(site, visit):
    admin, user = site.user("admin"), site.user("engineer")
    name, page = user.me().name, visit(admin, "/users")
    asked = answering(page, lambda _: True)
    page.get_by_label(f"Role of {name}").press("ArrowDown")
    save = page.get_by_role("button", name="Save")
    expect(save).to_be_visible()
    assert user.me().role == "engineer"
    save.click()
    expect(save).to_be_hidden()
    assert (user.me().role, asked) == ("admin", [f"Make {name} an admin?"])

    link = link_for(site, user)
    expect(another_tab(page, link).locator("#message")).to_contain_text("It has not been used")
    assert page.request.get("/api/v1/me").json()["name"] == admin.me().name
    expect(visit(None, link).locator(".who")).to_have_text(name)
