"""The `rare` set through `radloop up` over REST, with the scheduler starting every cycle.

    python -m benchmarks.live_rare [--seeds 0 1 2] [--share 0.1]

The reads are simulated: the set's own labels answer the queue.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.fewer_labels import task
from radloop_worker.learning.operating_point import operating_figures
from tests.support.processes import Up
from tests.support.programs import eventually


def run(up, seed, share):
    dataset, split = task("rare")
    pool, unseen = split(np.random.default_rng(seed))
    admin, project, ill = up.admin, up.admin.create_project(f"rare {seed}", findings=["ill"]).id, {}
    for rows in np.array_split(pool, 10):
        results = admin.upload_images(
            project, [(f"{row}.png", dataset.previews[row]) for row in rows], dataset.patients[rows].tolist()
        )
        ill |= {
            result.image_id: bool(dataset.labels[row, 0]) for result, row in zip(results, rows, strict=True)
        }
    eventually(lambda: any(c.result and not c.result.waiting for c in admin.cycles(project)), 600)
    training = {image.id for image in admin.images(project, split="train", limit=1000).images}
    read, reads = set(), 0
    while len(read) < round(share * len(training)):
        given = admin.next_task(project)
        time.sleep(0.3)
        admin.submit_read(given.task_id, {"ill": "present" if ill[given.image_id] else "absent"})
        read |= {given.image_id} & training
        reads += 1
    found, there = (sum(ill[image] for image in images) for images in (read, training))
    print(
        f"seed {seed}: {found} of {there} positives in {len(read)} training reads, {reads} in all",
        flush=True,
    )
    admin.wait_for_cycle(admin.start_cycle(project).id)
    reply = admin.predict_with_thresholds(project, [(f"{row}.png", dataset.previews[row]) for row in unseen])
    probabilities = np.array([result.probabilities["ill"] for result in reply.results])
    figures = operating_figures(probabilities, dataset.labels[unseen, 0], reply.thresholds["ill"])
    print(
        f"  threshold {reply.thresholds['ill']:.3f}; on {len(unseen)} unseen films",
        *(f"{k} {v:.3f}" for k, v in figures.items()),
    )
    return found / there


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--share", type=float, default=0.1, help="of the training images to read")
    options = parser.parse_args()
    with ExitStack() as stack:
        up = Up(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        print(f"mean: {np.mean([run(up, seed, options.share) for seed in options.seeds]):.0%}")
