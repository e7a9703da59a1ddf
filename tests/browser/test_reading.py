import json

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser import drag, on_screen, press, screen
from tests.support.files import dicom_file, noise, picture_file
from tests.support.programs import eventually
from tests.support.site import page_headers

PASSWORD = "a long enough phrase"


def answers(site, project):
    return {image: (row["Effusion"], row["Mass"]) for image, row in site.labels(project).items()}


def saved(page):
    expect(page.locator("#saving")).to_have_text("✓ The server has your last answer")


def reads(site, project):
    return [json.loads(line) for line in site.exported(project, "reads-jsonl").splitlines()]


def room(site, visit, *files, **settings):
    project = site.project(**settings)
    site.admin.upload_images(project, [("image", data) for data in files]) if files else site.add_images(
        project, 4
    )
    reader = site.user("reader", project)
    return project, reader, visit(reader)


def bright_spot(page):
    """Left, top, right and bottom of what is white on the screen."""
    rows, columns = np.nonzero(screen(page).min(2) > 200)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def with_spot(**attributes):
    values = np.full((1500, 2001), 400, np.uint16)
    values[600:700, 800:1000] = 4095
    return dicom_file(values=values, WindowCenter=2048, WindowWidth=4096, **attributes)


def test_invitation_password_sign_out_and_sign_in(site, visit):
    project, reader, page = room(site, visit, instructions="Call a blunted angle an effusion.")
    on_screen(page)
    expect(page.get_by_text("Call a blunted angle")).to_be_visible()
    page.get_by_role("link", name="Set a password").click()
    page.get_by_label("New password").fill(PASSWORD)
    press(page, "Enter")
    on_screen(page)
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    page.goto(f"/projects/{project}/read")
    for password in ("wrong", PASSWORD):
        page.get_by_label("Name").fill(reader.me().name)
        page.get_by_label("Password").fill(password)
        press(page, "Enter")
        if password == "wrong":
            expect(page.get_by_text("The name or the password is wrong.")).to_be_visible()
    assert on_screen(page)


def test_reading_by_keyboard_alone(site, visit):
    project, _, page = room(site, visit)
    first = on_screen(page)
    press(page, "Enter")
    expect(page.locator("#refusal")).to_contain_text("Nothing is marked")
    press(page, "2")
    expect(page.locator("#consequence")).to_have_text("Submitting marks the other finding absent.")
    press(page, "b", ".", *["ArrowRight"] * 10, *["ArrowDown"] * 10, ".", "c")
    page.keyboard.type("n 1 is only text")
    press(page, "Enter", "Enter")
    second = on_screen(page, first)
    press(page, "1", "1", "f")
    page.keyboard.type("Free air")
    press(page, "Enter", "Enter")
    third = on_screen(page, second)
    press(page, "s", "1")
    fourth = on_screen(page, third)
    press(page, "?")
    expect(page.get_by_role("dialog")).to_contain_text("once for present")
    press(page, "Escape", "n", "Enter")
    expect(page.locator("#message")).to_contain_text("All done")
    expect(page.locator("#tally")).to_have_text("You have read 3 this shift, 3 in all.")
    assert answers(site, project) == {first: ("0", "1"), second: ("-1", "0"), fourth: ("0", "0")}
    [commented] = [read for read in reads(site, project) if read["comment"]]
    assert (commented["comment"], len(commented["boxes"])) == ("n 1 is only text", 1)
    assert [(str(flag.image_id), flag.comment) for flag in site.admin.flags(project)] == [
        (second, "Free air")
    ]
    assert [str(image.id) for image in site.admin.images(project, status="excluded").images] == [third]

    press(page, "z", "z", "z")  # past the skip
    expect(page.locator("canvas")).to_have_attribute("data-image", second)
    expect(page.get_by_role("radiogroup", name="Effusion").get_by_label("uncertain")).to_be_checked()
    press(page, "1", "1", "Enter")
    eventually(lambda: answers(site, project)[second] == ("1", "0"))
    assert site.admin.status(project).reads == 3


def test_one_class_or_several_uncertain(site, visit):
    project, _, page = room(site, visit, findings=["normal", "viral", "bacterial"], task="multiclass")
    image, expected = None, {}
    for keys, row in ((["2", "3"], "0 0 1"), (["2", "2", "3"], "0 -1 -1"), (["n"], "1 0 0")):
        image = on_screen(page, image)
        press(page, *keys, "Enter")
        expected[image] = row
    eventually(
        lambda: (
            {key: " ".join(list(row.values())[2:5]) for key, row in site.labels(project).items()} == expected
        )
    )


def test_windowing_shows_the_full_depth(site, visit):
    # Four bands, of which the middle two are the same grey in the first view.
    values = np.array([0, 2048, 2052, 4095], np.uint16).repeat(100)[None].repeat(200, 0)
    _, _, page = room(site, visit, dicom_file(values=values, WindowCenter=2048, WindowWidth=4096))
    on_screen(page)

    def bands():
        shown = screen(page)
        return [int(shown[len(shown) // 2, shown.shape[1] * eighth // 8, 0]) for eighth in (1, 3, 5, 7)]

    assert bands() == [0, 128, 128, 255]
    drag(page, (900, 300), (0, 300))
    drag(page, (900, 300), (300, 300))
    width = 4095 * np.exp(-1500 / 300)
    assert bands() == pytest.approx(
        [0, *(255 * (0.5 + (value - 2047.5) / width) for value in (2048, 2052)), 255], abs=1
    )
    press(page, "Space", "i")
    assert bands() == [255, 127, 127, 0]
    press(page, "Space")
    drag(page, (300, 300), (300, 425))
    assert bands() == pytest.approx([0, 64, 64, 191], abs=1)


@pytest.mark.parametrize("pixel_ratio", [1, 2])
def test_a_box_lands_on_the_same_stored_pixels_at_any_zoom(site, visit, pixel_ratio):
    project = site.project()
    site.admin.upload_images(project, [("image", with_spot())])
    page = visit(site.user("reader", project), device_scale_factor=pixel_ratio)
    on_screen(page)
    press(page, "2")
    sizes = []
    for move in (
        lambda: None,
        lambda: drag(page, (450, 300), (450, 440), "right"),
        lambda: drag(page, (400, 300), (470, 350), "middle"),
    ):
        move()
        left, top, right, bottom = np.array(bright_spot(page)) / pixel_ratio
        sizes.append((left, right - left))
        press(page, "b")
        drag(page, (right, bottom), (left, top))
    assert sizes[1][1] > 2 * sizes[0][1]
    assert sizes[2][0] == pytest.approx(sizes[1][0] + 70, abs=4)  # the last box's outline hides an edge
    press(page, "Enter")
    saved(page)
    boxes = [
        [box[name] for name in ("x", "y", "width", "height")] for box in reads(site, project)[0]["boxes"]
    ]
    assert boxes == [pytest.approx([800, 600, 200, 100], abs=7)] * 3


def test_lengths_in_millimetres_and_the_other_view(site, visit):
    study = {"StudyInstanceUID": "1.2.3", "PatientID": "1"}
    frontal = with_spot(ViewPosition="PA", PixelSpacing=[0.2, 0.1], **study)
    _, _, page = room(site, visit, frontal, dicom_file(ViewPosition="LL", **study), views=["PA"])
    first = on_screen(page)
    left, top, right, bottom = bright_spot(page)
    assert right - left == pytest.approx(bottom - top, abs=2)  # 20 mm each way
    press(page, "m")
    drag(page, (left, top), (right, bottom))
    expect(page.locator("#readout")).to_contain_text(" mm")
    assert float(page.locator("#readout").inner_text().split()[0]) == pytest.approx(28.3, abs=1.3)
    press(page, "v")
    on_screen(page, first)
    expect(page.locator("#companion")).to_contain_text("(LL)")
    press(page, "v")
    expect(page.locator("canvas")).to_have_attribute("data-image", first)


def test_colour_is_shown_and_a_synthetic_image_has_a_banner(site, visit):
    _, _, page = room(site, visit, picture_file(np.full((8, 8, 3), (200, 100, 30), np.uint8)))
    on_screen(page)
    assert screen(page)[300, 480].tolist() == [200, 100, 30]
    expect(page.locator("#synthetic")).to_be_hidden()
    _, _, page = room(site, visit, dicom_file(values=noise(), bits=8, SyntheticData="YES"))
    on_screen(page)
    banner, canvas = page.locator("#synthetic").bounding_box(), page.locator("canvas").bounding_box()
    assert banner["y"] + banner["height"] <= canvas["y"] + 0.5


def test_a_draft_survives_a_reload_and_a_read_a_dropped_connection(site, visit):
    project, _, page = room(site, visit)
    first = on_screen(page)
    press(page, "2")
    page.reload()
    expect(page.locator("#tally")).to_contain_text("You have read")  # the next case has been fetched
    assert on_screen(page) == first
    expect(page.get_by_role("radiogroup", name="Mass").get_by_label("present")).to_be_checked()

    page.context.set_offline(True)
    press(page, "Enter")
    second = on_screen(page, first)
    press(page, "1", "Enter")
    expect(page.locator("#saving")).to_have_text("Not connected. Kept here: 2")
    assert answers(site, project) == {}
    site.admin.change_finding(project, site.admin.findings(project)[0].id, name="effusion")
    page.close()  # and with it everything that was only in memory
    page.context.set_offline(False)
    page = page.context.new_page()
    page.goto(f"/projects/{project}/read")
    saved(page)
    assert {image: (row["effusion"], row["Mass"]) for image, row in site.labels(project).items()} == {
        first: ("0", "1"),
        second: ("1", "0"),
    }


def test_a_read_whose_reply_was_lost_counts_once(site, visit):
    project, _, page = room(site, visit)
    on_screen(page)
    page.route("**/tasks/*/read", lambda route: (route.fetch(), route.abort()), times=2)
    press(page, "n", "Enter")
    saved(page)
    assert [read["revision"] for read in reads(site, project)] == [1]


def test_a_read_survives_an_expired_sign_in(site, visit):
    project, reader, page = room(site, visit)
    expect(page.locator("#tally")).to_contain_text("You have read")  # the page has nothing left to fetch
    page.request.put(
        "/api/v1/me/password", data={"password": PASSWORD}, headers=page_headers(reader.me().name)
    )
    first = on_screen(page)
    press(page, "1")
    page.context.clear_cookies()
    press(page, "Enter")
    page.get_by_role("dialog").get_by_label("Password").fill(PASSWORD)
    press(page, "Enter")
    saved(page)
    assert answers(site, project) == {first: ("1", "0")}
    assert on_screen(page, first)


def test_two_blind_readers_and_adjudication(site, visit):
    project, _, first = room(site, visit, with_spot(), reads_per_image=2, evaluation_reads_per_image=2)
    image = on_screen(first)
    press(first, "2", "c")
    first.keyboard.type("Round, left lung")
    press(first, "Escape", "Enter")
    expect(first.locator("#message")).to_contain_text("need a second opinion")

    second = visit(site.user("reader", project))
    assert on_screen(second) == image
    expect(second.locator("input:checked")).to_have_count(0)
    expect(second.locator("#comment")).to_have_value("")
    press(second, "n", "Enter")
    saved(second)

    lead = site.user("reader", project)
    site.admin.add_member(project, lead.me().name, lead=True)
    page = visit(lead)
    page.get_by_role("link", name="Adjudicate").click()
    on_screen(page)
    expect(page.locator("#opinions")).to_contain_text("Round, left lung")
    press(page, "Enter")
    expect(page.locator("#refusal")).to_contain_text("differ on Mass")
    press(page, "2", "Enter")
    expect(page.locator("#message")).to_contain_text("no disagreements")
    assert answers(site, project) == {image: ("0", "1")}
    assert len(reads(site, project)) == 3
