"""What users wait for, on real service processes. Needs Chromium; and Postgres, Redis and MinIO for --production.

python -m benchmarks.speed [--production] [--images 20000]
"""

import argparse
import io
import resource
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from radloop_client.demo.phantoms import make_phantom
from tests.support.browser import launch_chromium, on_screen
from tests.support.files import dicom_file, noise, noise_png
from tests.support.processes import Production, Up
from tests.support.programs import Servers
from tests.support.site import ABSENT

# From the key going down until the frame after the next image was drawn.
TIME_THE_NEXT_KEY = """() => { window.timed = new Promise((resolve) => addEventListener("keydown", (event) => {
  const canvas = document.querySelector("canvas"), before = canvas.dataset.image;
  const look = () => canvas.dataset.image && canvas.dataset.image !== before
    ? requestAnimationFrame(() => resolve(performance.now() - event.timeStamp)) : undefined;
  new MutationObserver(look).observe(canvas, {attributes: true});
}, {once: true, capture: true})); }"""


@contextmanager
def timed(what, count=None):
    started = time.perf_counter()
    yield
    seconds = time.perf_counter() - started
    print(f"{what}: {seconds:.2f} s" + (f", {count / seconds:,.1f} a second" if count else ""), flush=True)


def spread(what, milliseconds):
    print(
        f"{what}: median {np.median(milliseconds):.0f} ms, 95th percentile {np.percentile(milliseconds, 95):.0f} ms",
        flush=True,
    )


def large_radiographs(server):
    project = server.project()
    phantoms = (
        cv2.resize(make_phantom(seed).pixels, (2500, 2500)).astype(np.uint16) * 15 for seed in range(24)
    )
    files = [("film", dicom_file(values=each + noise(each.shape, 32, np.uint16))) for each in phantoms]
    with timed("import 24 DICOM radiographs of 2,500 px", len(files)):
        for start in range(0, len(files), 4):
            server.admin.upload_images(project, files[start : start + 4])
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
                times.append(page.evaluate("window.timed"))
            spread(f"key press to next image, {width} x {height}", times)
            page.close()


def many_images(server, count):
    project = server.project()
    files = [(f"{n}.png", noise_png()) for n in range(count)]
    with timed(f"import {count:,} tiny images", count):
        for start in range(0, count, 200):
            server.admin.upload_images(project, files[start : start + 200])
    reader, times = server.user("reader", project), []
    for _ in range(200):
        started = time.perf_counter()
        reader.submit_read(reader.next_task(project).task_id, ABSENT)
        times.append(1000 * (time.perf_counter() - started))
    spread(f"next case and save, {count:,} images", times)
    with timed(f"a table of {count:,} labels, three images to a patient"):
        server.add_table(project, "file,patient,findings", *(f"{n}.png,{n // 3},Mass" for n in range(count)))
    with timed("CSV export"):
        server.admin.export(project, io.BytesIO())
    with timed("status"):
        server.admin.status(project)


def learning():
    from radloop_worker.learning.backbone import DEFAULT_NETWORK, Backbone
    from radloop_worker.learning.fit import Examples, fit_head
    from radloop_worker.learning.strategies import STRATEGIES, choose
    from radloop_worker.learning.strategies.batch import Pool

    images = [make_phantom(seed).pixels for seed in range(8)]
    for pixels in (224, 448):
        backbone = Backbone(DEFAULT_NETWORK, pixels)
        backbone.cells(images)
        with timed(f"embed at {pixels} px", 48):
            for _ in range(6):
                backbone.cells(images)
    rng = np.random.default_rng(0)
    vectors = np.concatenate(
        [(rng.standard_normal((2000, 1024), np.float32) / 32).astype(np.float16) for _ in range(51)]
    )
    labels = (vectors[:2000, :14] > 0.04).astype(np.int8)
    known, rest = (
        Examples(vectors[:2000], labels, np.arange(2000) // 2, np.ones(2000, bool), False),
        vectors[2000:],
    )
    with timed("refit on 2,000 labels, score 100,000 and pick 100 of a shortlist of 20,000"):
        head = fit_head(known, rest[:1000], 0).head
        scores = head.predict(rest)[:20_000]
        pool = Pool(
            rest[:20_000],
            np.arange(20_000),
            np.zeros(20_000, np.float32),
            15_000,
            known.vectors,
            labels,
            head,
            scores,
        )
        choose(STRATEGIES["auto"], pool, 100, rng)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--production", action="store_true")
    parser.add_argument("--images", type=int, nargs="+", default=[1000, 20_000])
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with timed("first start"):
            server = (
                Production(stack, folder, Servers(stack).settings())
                if options.production
                else Up(stack, folder)
            )
        time.sleep(8)  # the worker is still importing torch
        large_radiographs(server)
        for count in options.images:
            many_images(server, count)
    if not options.production:
        learning()
