"""Fifty readers at once, during an import and a training job.

python -m benchmarks.load [--production] [--seconds 90] [--think 3]
"""

import argparse
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from benchmarks.sites import label_table, radiographs, seeded_project, start_site
from benchmarks.timing import spread
from tests.support.programs import eventually


def run(site, duration, think):
    admin, project = site.admin, seeded_project(site, 20_000)
    findings = admin.find_project(project).findings
    admin.upload_labels(project, ("table", label_table(findings, range(400))))
    admin.change_settings(project, automatic_cycles=True)
    readers, films = [site.user("reader", project) for _ in range(50)], radiographs(8, 2048)
    training = admin.start_cycle(project, recipe="finetune", preset="paper", network="resnet18").id
    eventually(lambda: "Fine-tuning" in (admin.cycle(training).stage or ""), 300)
    times, errors, imported, end = [], Counter(), [], time.monotonic() + duration

    def read(reader):
        """As the reading room does: save, and fetch the next case with its pixels."""
        task = reader.next_task(project)
        while time.sleep(random.uniform(0, 2 * think)) or time.monotonic() < end:
            started = time.perf_counter()
            try:
                reader.submit_read(task.task_id, dict.fromkeys(findings, "absent"))
                task = reader.next_task(project)
                reader.request("GET", f"/images/{task.image_id}/pixels")
                times.append(time.perf_counter() - started)
            except Exception as error:
                errors[repr(error)] += 1

    def upload():
        while time.monotonic() < end:  # a few pixels changed make each a new image
            fresh = [
                ("film", each[:-8] + np.random.randint(4096, size=4).astype("<u2").tobytes())
                for each in films
            ]
            imported.extend(admin.upload_images(project, fresh))

    with ThreadPoolExecutor(51) as pool:
        [each.result() for each in [pool.submit(upload), *(pool.submit(read, reader) for reader in readers)]]
    print(
        f"{len(times):,} cases: {spread(times)}, longest {max(times):.1f} s. Errors: {dict(errors) or 'none'}"
    )
    print(
        f"Imported: {dict(Counter(str(each.status) for each in imported))}. Training: {admin.cycle(training).stage}"
    )
    assert admin.status(project).reads == len(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--production", action="store_true")
    parser.add_argument("--seconds", type=float, default=90)
    parser.add_argument("--think", type=float, default=3, help="a reader's mean time for a case")
    options = parser.parse_args()
    with ExitStack() as stack:
        run(start_site(stack, production=options.production), options.seconds, options.think)
