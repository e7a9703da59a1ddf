"""Single sign-on, an idle screen, the audit log and erasure."""

from contextlib import closing

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from radloop.tables.users import Token
from tests.support.browser import on_screen
from tests.support.provider import CLIENT, Provider
from tests.support.site import Site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Provider() as provider:
        oidc = CLIENT | {"issuer": provider.issuer, "readers": "radiology", "label": "Hospital <ID>"}
        with closing(Site(data_dir=tmp_path_factory.mktemp("data"), oidc=oidc)) as site:
            site.provider = provider
            yield site


def test_a_reader_signs_on_and_an_idle_screen_is_covered(site, chromium):
    project = site.project()
    site.add_images(project, 3)
    site.admin.add_member(project, site.admin.create_user("invited", "reader", sso=True).name)
    site.provider.claims = {"sub": "1", "preferred_username": "Invited", "groups": ["radiology"]}
    with chromium.new_context(base_url=site.url) as context:
        page = context.new_page()
        page.clock.install()
        page.goto("/")
        page.get_by_role("link", name="Sign in with Hospital <ID>").click()
        on_screen(page)
        expect(page.get_by_text("Set a password")).to_have_count(0)
        with site.backend.database.write() as db:
            db.execute(update(Token).where(Token.kind == "session").values(used_at=None))
        with page.expect_request("**/me") as asked:
            page.clock.fast_forward("02:00")
        assert asked.value.headers["x-radloop-page"] == "idle"
        expect(page.locator("#again")).to_be_visible()
        page.locator("#again").get_by_role("link", name="Sign in").click()
        expect(page.locator("#again")).to_be_hidden()
        on_screen(page)


def test_an_admin_erases_a_patient_and_checks_the_log(site, visit):
    project = site.project()
    site.add_images(project, 2, patients=["P-1", "P-2"])
    page = visit(site.user("admin"), "/erase")
    page.get_by_label("Patient id").fill("p-1")
    page.get_by_role("button", name="Find").click()
    expect(page.locator("#found")).to_contain_text("This would go")
    assert site.admin.status(project).images_by_status == {"ready": 2}
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Erase").click()
    expect(page.locator("#found")).to_contain_text("The files are gone")
    assert site.admin.status(project).images_by_status == {"ready": 1}
    page.goto("/audit")
    page.get_by_role("button", name="Check the seals").click()
    expect(page.locator("#checked")).to_contain_text("are intact")
    expect(page.locator("#events")).to_contain_text("patient.erase")
