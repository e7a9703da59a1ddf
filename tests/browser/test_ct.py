import re

import numpy as np
from playwright.sync_api import expect

from tests.service.test_ct import ct_project
from tests.support.browser import on_screen, press, screen
from tests.support.ct import nifti


def open_volume(site, visit, path="read"):
    """Air, with a marker that is high up, in front, and on the patient's left."""
    project, values = ct_project(site), np.full((21, 40, 40), -1000, np.int16)
    values[:, 0, 0] = np.arange(21)
    values[10, 16:24, 16:24], values[14:20, 4:12, 28:36] = -300, 700
    [result] = site.admin.upload_images(project, [("a.nii.gz", nifti(values, spacing=(1, 1, 2)))])
    return visit(site.user("reader", project), f"/projects/{project}/{path}"), project, result.image_id


def point_at(page, across, down):
    """As shares of a square film."""
    box = page.locator("canvas").bounding_box()
    side = box["height"]
    page.mouse.move(box["x"] + (box["width"] - side) / 2 + across * side, box["y"] + down * side)


def marker(page):
    """The corner of the screen that the white marker is in."""
    pixels = screen(page)
    rows, columns = np.nonzero((pixels == 255).all(2))
    return ("top" if np.median(rows) < len(pixels) / 2 else "bottom"), (
        "left" if np.median(columns) < pixels.shape[1] / 2 else "right"
    )


def test_scrolling_windows_values_and_planes(site, visit):
    page, project, _ = open_volume(site, visit)
    place = page.locator("#place")
    point_at(page, 0.5, 0.5)
    expect(place).to_have_text(re.compile("^Axial 11 of 21 · Lung"))
    point_at(page, 0.5, 0.51)
    expect(place).to_have_text("Axial 11 of 21 · Lung · -300 HU")
    press(page, "ArrowUp", "ArrowUp", "ArrowUp", "ArrowUp", "w")
    page.mouse.wheel(0, -100)
    expect(place).to_have_text("Axial 6 of 21 · Mediastinum · -1000 HU")
    # Each plane passes through the point that the last one was left at.
    for letters, corner, at in (("ALPR", "right", 0.8), ("SLIR", "right", 0.8), ("SPIA", "left", 0.2)):
        expect(page.locator("#letters span")).to_have_text(list(letters))
        point_at(page, at, 0.2)
        expect(place).to_contain_text("Mediastinum · 700 HU")
        assert marker(page) == ("top", corner)
        press(page, "p")
    press(page, "w", "PageDown", "PageDown")
    expect(place).to_contain_text("Axial 21 of 21 · Bone")
    press(page, "2", "Enter")
    expect(page.locator("#message")).to_contain_text("All done")
    assert site.admin.images(project).images[0].findings["Large"] == "present"


def test_the_first_slice_shows_before_the_volume_has_come(site, visit):
    page, project, image_id = open_volume(site, visit, "sheet")
    held = []
    page.route("**/file", lambda route: held.append(route))
    page.goto(f"/projects/{project}/read")
    assert on_screen(page) == str(image_id)
    expect(page.locator("#place")).to_contain_text("loading, 0%")
    pixels = screen(page)
    assert abs(pixels[len(pixels) // 2, pixels.shape[1] // 2, 0] - 255 * 1050 / 1500) <= 1
    held[0].continue_()
    expect(page.locator("#place")).not_to_contain_text("loading")
