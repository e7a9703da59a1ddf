"""Two people and two tabs at once, with and without a reverse proxy."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_reading import answers, reads, room, saved
from tests.service.test_leads import PASSWORD, disputed
from tests.support.browser import another_tab, link_for, on_screen, press
from tests.support.files import dicom_file
from tests.support.site import page_headers


@pytest.fixture(params=["direct", "nginx"])
def address(request, site):
    return request.getfixturevalue("proxy").url if request.param == "nginx" else site.url


def prefetched(page):
    expect(page.locator("#tally")).to_contain_text("You have read")
    return on_screen(page)


@pytest.mark.parametrize("unsent", [True, False])
def test_one_readers_tab_never_answers_as_another(site, visit, unsent):
    project, first, page = room(site, visit, dicom_file(), reads_per_image=2, evaluation_reads_per_image=2)
    second, name = site.user("reader", project), first.me().name
    prefetched(page)
    page.request.put("/api/v1/me/password", data={"password": PASSWORD}, headers=page_headers(name))
    press(page, "1")
    page.context.clear_cookies()
    if unsent:
        press(page, "Enter")

    other = another_tab(page, link_for(site, second))
    on_screen(other)
    press(other, "2", "Enter")
    saved(other)
    page.bring_to_front()
    if not unsent:
        press(page, "Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Sign in again")
    page.wait_for_timeout(1500)  # it tries every second
    expect(page.locator("#saving")).not_to_contain_text("✓")
    assert [(read["user"], read["findings"]["Mass"]) for read in reads(site, project)] == [
        (second.me().name, "present")
    ]

    page.get_by_role("dialog").get_by_label("Password").fill(PASSWORD)
    press(page, "Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
    if page.locator("#answers").is_visible():  # the dialog came before the key
        press(page, "Enter")
    saved(page)
    assert [(read["user"], read["findings"]["Effusion"]) for read in reads(site, project)][1:] == [
        (name, "present")
    ]


def test_a_second_tab_does_not_overwrite_the_first(site, visit):
    project, _, page = room(site, visit)
    image = prefetched(page)
    other = another_tab(page)
    assert prefetched(other) == image
    press(page, "1", "Enter")
    saved(page)
    press(other, "2", "Enter")
    expect(other.locator("#problem")).to_contain_text("not saved")
    assert answers(site, project) == {image: ("1", "0")}

    other.get_by_role("button", name="Show it").click()
    expect(other.locator("#changed")).to_contain_text("Saved: Effusion.")
    press(other, "Enter")
    saved(other)
    assert answers(site, project) == {image: ("0", "1")}


def test_two_leads_settle_one_case_and_it_is_reopened(site, visit):
    project, image = disputed(site)
    first, second = (
        visit(site.user("engineer", project), f"/projects/{project}/adjudicate") for _ in range(2)
    )
    for page in (first, second):
        expect(page.locator("#answers")).to_be_visible()
    press(first, "1", "Enter")
    expect(first.locator("#message")).to_contain_text("no disagreements")
    press(second, "1", "1", "1", "Enter")
    expect(second.locator("#refusal")).to_contain_text("has settled this case")
    expect(second.locator("#opinions")).to_contain_text("Adjudication")
    assert answers(site, project) == {str(image): ("1", "1")}

    first.get_by_text("Settled lately").click()
    first.get_by_role("button", name="Reopen").click()
    expect(first.locator("#left")).to_have_text("1 to settle")
    assert answers(site, project) == {str(image): ("-1", "1")}


def test_a_settings_page_opened_earlier_undoes_nothing(site, visit):
    project = site.project()
    first, second = (visit(site.user("engineer", project), f"/projects/{project}/settings") for _ in range(2))

    def save(page, **fields):
        page.wait_for_selector("#members table")
        for name, value in fields.items():
            page.locator(f"[name={name}]").fill(value)
        page.get_by_role("button", name="Save settings").click()

    save(first, batch_size="7", views="PA")
    expect(first.locator(".done")).to_have_text("✓ Saved")
    save(second, evaluation_share="0.3")
    expect(second.locator("[name=batch_size]")).to_have_value("7")
    save(second, batch_size="8")
    expect(second.locator(".done")).to_have_text("✓ Saved")
    save(first, batch_size="9")
    expect(first.locator("#settings .error")).to_contain_text("changed `batch_size` to “8”")
    save(second, views="PA AP")
    expect(second.locator("#settings .error")).to_contain_text("PA, AP")
    settings = site.admin.find_project(project).settings
    assert (settings.batch_size, settings.evaluation_share, settings.views) == (8, 0.3, ["PA"])


@pytest.mark.parametrize("address", ["nginx"], indirect=True)
@pytest.mark.parametrize("status", [200, 404, 502])
def test_what_a_proxy_answers_by_itself_neither_saves_nor_loses_anything(site, visit, proxy, status):
    project, _, page = room(site, visit)
    image = prefetched(page)
    with proxy.answering(status):
        press(page, "f")
        page.keyboard.type("Free air")
        press(page, "Enter", "1", "Enter")
        expect(page.locator("#saving")).to_have_text("Not connected. Kept here: 2")
    saved(page)
    assert ([flag.comment for flag in site.admin.flags(project)], answers(site, project)) == (
        ["Free air"],
        {image: ("1", "0")},
    )
