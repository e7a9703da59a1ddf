"""What users wait for, by REST, command and page, as a project grows.

python -m benchmarks.scale [--production] [--images 1000 100000 1000000]
"""

import argparse
import io
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.sites import REAL, label_table, radiographs, seeded_project, start_site
from benchmarks.timing import seconds
from tests.support.browser import launch_chromium, on_screen
from tests.support.processes import radloop


def typical(work, *arguments, **options):
    return median(seconds(work, *arguments, **options) for _ in range(3))


def measure(site, count):
    admin, project = site.admin, seeded_project(site, count)
    findings, reader = admin.find_project(project).findings, site.user("reader", project)
    labelled = max(count // 50, 200)
    admin.upload_labels(project, ("table", label_table(findings, range(REAL, REAL + labelled))))

    def read():
        reader.submit_read(reader.next_task(project).task_id, dict.fromkeys(findings, "absent"))

    def cycle():
        assert admin.wait_for_cycle(admin.start_cycle(project).id).result.model_version

    with ThreadPoolExecutor(1) as pool:
        running, waits = pool.submit(seconds, cycle), []
        while not waits or not running.done():
            waits.append(seconds(read))
            time.sleep(0.2)
    yield "A cycle, with 2% of the images labelled (at least 200)", running.result()
    yield "A reader's longest wait during it", max(waits)
    yield "Next case and save", median(seconds(read) for _ in range(100))
    yield "Status", typical(admin.status, project)
    yield "List images", typical(admin.images, project)
    yield "Filter by view and split", typical(admin.images, project, view="AP", split="train")
    yield "Filter by label", typical(admin.images, project, finding="Mass")
    yield "Order by uncertainty", typical(admin.images, project, order_by="uncertainty")
    yield (
        "DICOMweb study search",
        typical(admin.request, "GET", f"/projects/{project}/dicomweb/studies?limit=100"),
    )
    yield "Team report", typical(admin.team, project)
    film = [("film", radiographs(1, 2500)[0])]
    yield "Predict a 2,500 px film", typical(admin.predict, project, film)
    yield from pages(site, project, reader)
    yield "`radloop --help`", typical(radloop, site.environment, "--help", check=True)
    yield "`radloop status`", typical(radloop, site.environment, "status", project, check=True)
    table = label_table(findings, range(count - count // 10, count), patients=True)
    admin.upload_labels(project, ("table", table))
    yield "Export the labels as CSV", seconds(admin.export, project, io.BytesIO())
    yield (
        "Find a patient to erase",
        seconds(admin.erase_patient, patient_id=f"P{(count - 1 - REAL) // 3}", dry_run=True),
    )
    for service in ("api", "worker"):
        [process] = [
            each
            for each in psutil.Process().children(recursive=True)
            if f"radloop_{service}" in each.cmdline()
        ]
        with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
            yield (
                f"Peak memory of the {service}, GB",
                next(int(x.split()[1]) for x in status if "VmHWM" in x) / 2**20,
            )


def pages(site, project, reader):
    with sync_playwright() as playwright:
        for title, user, tab, shown in (
            ("Overview page", site.admin, "overview", lambda page: page.wait_for_selector("dl dd")),
            ("Images page", site.admin, "images", lambda page: page.wait_for_selector("main img")),
            ("Reading room, to the first image", reader, "read", on_screen),
        ):
            page = launch_chromium(playwright).new_page()
            page.goto(site.admin.create_link(user.me().name).url)
            page.wait_for_url(lambda url: "/welcome" not in url)
            yield title, typical(lambda: (page.goto(f"{site.url}/projects/{project}/{tab}"), shown(page)))  # noqa: B023
            page.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--production", action="store_true")
    parser.add_argument("--images", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    options, rows = parser.parse_args(), defaultdict(list)
    for count in options.images:
        with ExitStack() as stack:
            for what, value in measure(start_site(stack, production=options.production), count):
                rows[what].append(f"{value:.3g}")
                print(f"{count:,}: {what}: {value:.3g}", flush=True)
    print(*(f"| {what} | {' | '.join(values)} |" for what, values in rows.items()), sep="\n")
