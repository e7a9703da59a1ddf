import csv
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from radloop_api.pages import TABS
from tests.service.test_cycles import add_films, film, label
from tests.support.browser import drag, on_screen, press
from tests.support.files import dicom_file, noise_png, pixels_of
from tests.support.processes import ROOT
from tests.support.programs import eventually, missing
from tests.support.site import drain, unique

HOSTILE = "<img src=x onerror=alert(1)>\"'&{{7*7}}"


def test_a_project_from_creation_to_export(site, visit, tmp_path):
    page, name = visit(site.user("engineer"), "/"), unique("Films")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Findings, one on each line").fill("Mass\nEffusion\n")
    page.get_by_role("button", name="Create project").click()
    page.wait_for_url("**/import")
    project = int(page.url.split("/")[-2])
    site.admin.add_member(project, "admin")

    folder = tmp_path / "films"
    files = {f"{'mass' if n % 2 else 'normal'}/{n}.png": film(n % 2 == 1) for n in range(120)}
    files |= {
        "misc/new.png": film(True),
        "misc/broken.png": b"x",
        "cd/DICOMDIR": b"",
        "cd/preview.png": noise_png(),
    }
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    (folder / "patients.csv").write_text("file,patient\n0.png,A\n2.png,A\nmissing.png,B")
    page.get_by_label("Label each image").check()
    page.get_by_label("Choose a folder").set_input_files(folder)
    expect(page.locator("#previews")).to_contain_text("No image has this name.")
    page.get_by_role("button", name="Import all").click()
    expect(page.locator("#history")).to_contain_text("120 labels")
    expect(page.locator("#history tbody tr")).to_have_count(2)
    expect(page.locator("#summary")).to_have_text("121 accepted, 2 skipped, 1 rejected")
    expect(page.locator("#verdicts tbody tr").first).to_contain_text("films/misc/broken.png")

    page.get_by_role("link", name="Read", exact=True).click()
    on_screen(page)
    press(page, "1", "Enter")
    expect(page.locator("#message")).to_contain_text("All done")

    page.get_by_role("link", name="Models").click()
    page.get_by_role("button", name="Run a cycle now").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#cycles")).to_contain_text("cancelled")
    page.get_by_role("button", name="Run a cycle now").click()
    expect(page.locator("#cycles")).to_contain_text("Waiting for a worker")
    site.run(site.admin.cycles(project)[0].id)
    expect(page.locator("#versions")).to_contain_text("in service")

    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("img", name=re.compile("Learning curve"))).to_be_visible()
    expect(page.get_by_role("img", name="ROC curve for Mass")).to_be_visible()
    page.get_by_role("link", name="Images").click()
    page.get_by_label("Labelled with").select_option("Mass")
    expect(page.locator("#count")).to_have_text("1\N{EN DASH}48 of 61")

    page.get_by_role("link", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert (len(rows), sum(row["Mass"] == "1" for row in rows)) == (121, 61)


def test_a_held_image_is_blacked_out_and_released(site, visit):
    project = site.project()
    [held] = site.admin.upload_images(project, [("a", dicom_file(BurnedInAnnotation="YES"))])
    page = visit(site.user("engineer", project), f"/projects/{project}/images?status=held")
    page.on("dialog", lambda dialog: dialog.accept())
    page.locator("#grid a").click()
    on_screen(page)
    press(page, "b")
    drag(page, (5, 5), (900, 100))
    eventually(
        lambda: page.wait_for_timeout(50) or not pixels_of(site.admin.rendered(held.image_id))[:2].any()
    )
    page.get_by_role("button", name="Release").click()
    expect(page.locator("#facts")).to_contain_text("ready")


def test_an_admin_invites_a_reader_and_manages_tokens(site, visit):
    project, name = site.project(), unique("invited")
    page = visit(site.user("admin"), f"/users?project={project}")
    expect(page.locator("#users")).to_contain_text("admin")
    page.get_by_label("Name", exact=True).fill(name)
    press(page, "Enter")
    invited = visit(None, page.get_by_label("One-time link").input_value())
    invited.wait_for_url(f"**/projects/{project}/read")
    page.get_by_role("row", name=name).get_by_role("button", name="Tokens").click()
    page.get_by_role("button", name="New token").click()
    assert page.get_by_label("Copy it now").input_value().startswith("rl_")
    page.get_by_role("button", name="Revoke").click()
    expect(page.locator("#tokens")).to_contain_text("There are none.")
    page.goto("/audit")
    expect(page.locator("#events tbody tr").first).to_contain_text("token.revoke")


@pytest.fixture(scope="module")
def hostile(embedded_site):
    """A project in full use, in which every name and comment is markup."""
    site, twice = embedded_site, {"reads_per_image": 2, "evaluation_reads_per_image": 2}
    project = site.admin.create_project(
        unique(HOSTILE),
        findings=["Mass"],
        settings={"automatic_cycles": False, "encoder_pixels": 112, "instructions": HOSTILE, **twice},
    ).id
    add_films(site, project, 104)
    label(site, project, range(100))
    site.admin.change_finding(project, site.admin.findings(project)[0].id, name=HOSTILE)
    for answer in ("present", "absent"):
        name = site.admin.create_user(unique(HOSTILE), "reader").name
        site.admin.add_member(project, name)
        reader = type(site.admin)(site.url, site.admin.create_token(name, HOSTILE).token)
        [task] = drain(reader, project, lambda task: {HOSTILE: "absent"}, limit=1)
        reader.submit_read(task.task_id, {HOSTILE: answer}, comment=HOSTILE)
        reader.flag(task.task_id, HOSTILE)
    site.cycle(project)
    site.cycle(project, recipe="projected-gan", preset="smoke")
    return project, task.image_id


def test_every_page_keeps_text_as_text_and_passes_axe(site, visit, hostile):
    axe = ROOT / "node_modules/axe-core/axe.min.js"
    if not axe.exists():
        missing("axe-core (`npm install`)")
    project, image = hostile
    page = visit(site.user("admin", project, can_reidentify=True))
    ready = {
        "overview": "#by-finding svg",
        "models": "#versions td",
        "images": "#grid li",
        "team": "#agreement td",
        "flags": "#flags li",
        "synthetic": "#generators td",
        "sheet": "#grid li",
    }
    ready |= dict.fromkeys(
        ("read", "adjudicate", f"images/{image}"), 'canvas:not([data-image=""])[data-image]'
    )
    pages = {f"/projects/{project}/{tab}": ready.get(tab, "main") for tab in {*TABS, *ready}}
    pages |= {
        "/": "main",
        "/users": "#users td",
        "/audit": "#events td",
        "/account": "#tokens h2",
        "/sign-in": "main",
    }
    findings = []
    for path, selector in pages.items():
        headers = page.goto(path).headers
        assert "default-src 'none'; script-src 'self'; style-src 'self'" in headers["content-security-policy"]
        page.locator(selector).first.wait_for()
        if path.endswith("/flags"):
            page.get_by_role("button", name="Open", exact=True).first.click()
            page.get_by_role("button", name="Re-identify").click()
            expect(page.locator("#flags dl")).to_contain_text(".png")
        assert page.locator("img[onerror]").count() == 0
        assert page.locator("#problem").inner_text() == ""
        if path not in ("/account", "/sign-in"):
            assert HOSTILE in page.locator("body").inner_text(), path
        page.evaluate(axe.read_text())
        violations = page.evaluate("axe.run()")["violations"]
        findings += [
            (path, v["id"], v["nodes"][0]["html"])
            for v in violations
            if v["impact"] in ("serious", "critical")
        ]
    assert findings == []


def test_the_api_reference_is_served_from_here(site, visit):
    page = visit(site.user("engineer"), "/docs")
    expect(page.get_by_text("/api/v1/projects/{project_id}/predict").first).to_be_visible()


def test_another_site_cannot_act_as_the_signed_in_user(site, visit):
    project = site.project()
    signed_in, target = visit(site.user("engineer", project)), f"{site.url}/api/v1/projects/{project}/cycles"

    class Forger(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<form method="post" action="{target}"><button>Go</button></form>'.encode())

    # On another port of the same host, to which the browser does send the cookie.
    # It needs threads: Chromium may open a spare connection and send nothing, which would block a single one.
    with ThreadingHTTPServer(("127.0.0.1", 0), Forger) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = signed_in.context.new_page()
        visit.other_sites.append(forger := f"http://127.0.0.1:{server.server_port}/")
        page.goto(forger)
        options = "{method: 'POST', credentials: 'include', headers: {'X-Radloop-Page': '1'}}"
        with_header = f"url => fetch(url, {options}).then(() => 'sent', () => 'blocked')"
        assert page.evaluate(with_header, target) == "blocked"
        with page.expect_response(target) as reply:
            page.get_by_role("button").click()
        assert reply.value.status == 403
        page.wait_for_url(target)  # Chromium never answers a request to close a page that is still loading
        server.shutdown()
    assert site.admin.cycles(project) == []
