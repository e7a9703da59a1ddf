import numpy as np
from playwright.sync_api import expect

from tests.support.files import pixels_of
from tests.support.programs import need

expect.set_options(timeout=45_000)  # a page that met a slow reply waits ten times as long to ask again


def launch_chromium(playwright):
    path = need("chromium", "chromium-browser", "google-chrome")
    return playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


def on_screen(page, other_than=None):
    """The id of the image that the viewer has drawn."""
    page.locator(f'canvas[data-image]:not([data-image=""]):not([data-image="{other_than}"])').wait_for()
    return page.locator("canvas").get_attribute("data-image")


def screen(page):
    """The viewer as the reader sees it: (rows, columns, 3)."""
    return pixels_of(page.locator("canvas").screenshot())[..., :3].astype(np.int64)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def drag(page, start, end, button="left"):
    """In pixels from the top left corner of the viewer."""
    corner = page.locator("canvas").bounding_box()
    start, end = [float(each) for each in start], [float(each) for each in end]
    page.mouse.move(corner["x"] + start[0], corner["y"] + start[1])
    page.mouse.down(button=button)
    page.mouse.move(corner["x"] + end[0], corner["y"] + end[1], steps=4)
    page.mouse.up(button=button)


def link_for(site, client):
    """Without its host, so that it works through a proxy too."""
    return site.admin.create_link(client.me().name).url.removeprefix(site.url)


def another_tab(page, path=None):
    tab = page.context.new_page()
    tab.goto(path or page.url)
    return tab


def answering(page, accept):
    """The questions that the page asks from now on."""
    asked = []
    page.on(
        "dialog",
        lambda dialog: (
            asked.append(dialog.message),
            dialog.accept() if accept(dialog.message) else dialog.dismiss(),
        ),
    )
    return asked
