from playwright.sync_api import expect

from tests.service.test_synthetic import start
from tests.support.browser import on_screen, press
from tests.support.files import drawn_on, noise, picture_file
from tests.support.programs import eventually


def test_a_round_from_the_button_to_the_contact_sheet_and_the_reader(site, visit):
    project = start(site)
    lead = visit(site.user("engineer", project), f"/projects/{project}/synthetic")
    lead.get_by_label("Size").select_option("smoke")
    lead.get_by_role("button", name="Generate a round").click()
    expect(lead.locator("#running")).to_contain_text("queued")
    site.run(site.admin.cycles(project)[0].id)
    expect(lead.locator("#generators")).to_contain_text("Real (the floor)")
    lead.get_by_alt_text("Sample sheet").scroll_into_view_if_needed()
    expect(lead.get_by_alt_text("Sample sheet")).to_have_js_property("naturalWidth", 1280)

    page = visit(site.user("reader", project), f"/projects/{project}/read")
    on_screen(page)
    expect(page.locator("#synthetic")).to_be_visible()
    press(page, "n", "Enter")
    eventually(lambda: site.admin.synthetic(project).read == 1)
    lead.reload()
    expect(lead.locator("#trial")).to_contain_text("Of 1 that were read")
    page.get_by_role("link", name="Screen many at once").click()
    for place in (0, 1):
        page.get_by_label("Implausible").nth(place).check()
    page.get_by_role("button", name="Reject 2").click()
    expect(page.locator("#empty")).to_be_visible()
    assert site.admin.synthetic(project).rejected == 2


def test_the_preview_of_drawings_painted_out(site, visit):
    project = site.project()
    site.admin.upload_images(project, [("plain.png", picture_file(noise((64, 64))))])
    site.admin.upload_images(project, [("lines.png", picture_file(drawn_on(noise((64, 64)))))])
    page = visit(site.user("engineer", project), f"/projects/{project}/settings")
    page.get_by_role("link", name="preview").click()
    expect(page.locator("#grid li")).to_have_count(1)
    page.locator("#grid li a").click()
    page.get_by_text("With its drawings painted out").click()
    expect(page.get_by_alt_text("Green only")).to_have_js_property("naturalWidth", 64)
