"""Time and memory to import and prepare a long CT series, through `radloop up` and `radloop import`.

    python -m benchmarks.ct_import [--slices 600]

The slices are interpolated from a real series of 512 x 512.
"""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
import pydicom
from playwright.sync_api import expect, sync_playwright

from benchmarks.samples import show
from tests.support.browser import launch_chromium, on_screen
from tests.support.processes import BIN, Up


def write_series(folder, count):
    real = map(pydicom.dcmread, (Path(os.environ["RADLOOP_SAMPLE_DATA"]) / "ct-series").glob("*.dcm"))
    real = sorted(real, key=lambda each: each.ImagePositionPatient[2])
    planes, depths = [each.pixel_array for each in real], [each.ImagePositionPatient[2] for each in real]
    dataset = real[0]
    for number, place in enumerate(np.linspace(0, len(real) - 1.001, count)):
        below, share = int(place), place % 1
        dataset.PixelData = (planes[below] * (1 - share) + planes[below + 1] * share).astype("<u2").tobytes()
        dataset.ImagePositionPatient[2] = round(np.interp(place, range(len(real)), depths), 4)
        dataset.SOPInstanceUID = pydicom.uid.generate_uid()
        dataset.save_as(folder / f"{number}.dcm")


def main(count):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "series").mkdir()
        write_series(folder / "series", count)
        up = Up(stack, folder)
        project = up.admin.create_project(
            "ct", preset="tuberculosis-types", settings={"automatic_cycles": False}
        ).id
        began, peak = time.monotonic(), 0
        command = subprocess.Popen(
            [BIN / "radloop", "import", "ct", "series"], cwd=folder, env=up.environment
        )
        while command.poll() is None:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(each.memory_info().rss for each in psutil.Process().children(recursive=True))
                )
            time.sleep(0.05)
        [image] = up.admin.images(project, status="ready").images
        show(
            f"{image.frames} slices",
            f"{time.monotonic() - began:.0f} s",
            f"all processes: {peak / 1e9:.2f} GB",
        )
        page = launch_chromium(stack.enter_context(sync_playwright())).new_page()
        page.goto(up.admin.create_link("admin").url)
        page.wait_for_url(lambda url: "/welcome" not in url)
        began = time.monotonic()
        page.goto(f"{up.admin.url}/projects/{project}/read")
        on_screen(page)
        first = time.monotonic() - began
        expect(page.locator("#place")).not_to_contain_text("loading", timeout=120_000)
        show(f"first slice: {first:.1f} s", f"whole volume: {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slices", type=int, default=600)
    main(parser.parse_args().slices)
