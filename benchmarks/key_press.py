"""From a key press to the next 2,500 px radiograph on screen, in headless Chromium.

python -m benchmarks.key_press [--production]
"""

import sys
from contextlib import ExitStack

from playwright.sync_api import sync_playwright

from benchmarks.sites import radiographs, start_site
from benchmarks.timing import spread
from tests.support.browser import launch_chromium, on_screen

# From the key going down until the frame after the next image was drawn.
TIME_THE_NEXT_KEY = """() => { window.timed = new Promise((resolve) => addEventListener("keydown", (event) => {
  const canvas = document.querySelector("canvas"), before = canvas.dataset.image;
  const look = () => canvas.dataset.image && canvas.dataset.image !== before
    ? requestAnimationFrame(() => resolve(performance.now() - event.timeStamp)) : undefined;
  new MutationObserver(look).observe(canvas, {attributes: true});
}, {once: true, capture: true})); }"""


def main(server):
    project = server.project()
    for film in radiographs(24, 2500):
        server.admin.upload_images(project, [("film", film)])
    with sync_playwright() as playwright:
        for width, height in ((1920, 1080), (1536, 2048)):
            page = launch_chromium(playwright).new_page(viewport={"width": width, "height": height})
            page.goto(server.admin.create_link(server.user("reader", project).me().name).url)
            times = []
            for _ in range(10):
                on_screen(page)
                page.keyboard.press("n")
                page.wait_for_timeout(1000)  # a quick reader
                page.evaluate(TIME_THE_NEXT_KEY)
                page.keyboard.press("Enter")
                times.append(page.evaluate("window.timed") / 1000)
            print(f"{width} x {height}: {spread(times)}")
            page.close()


if __name__ == "__main__":
    with ExitStack() as stack:
        main(start_site(stack, production="--production" in sys.argv))
