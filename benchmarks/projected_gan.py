"""ProjectedGAN from 100 films of bacterial pneumonia: its four cycles beside the control, and its best weights.

    python -m benchmarks.projected_gan OUTPUT_FOLDER [--part development] [--preset gpu --images FILE]

The development patients choose the weights, as a project's validation patients would.
"""

import argparse
import math
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.samples import PARTS, film, rows, show
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.generators.pixels import framed
from radloop_worker.learning.generators.projected.presets import PRESETS
from radloop_worker.learning.generators.projected.training import ProjectedTraining
from radloop_worker.learning.generators.quality import FidMetrics
from radloop_worker.learning.generators.screening import Screen
from radloop_worker.learning.generators.sheets import COLUMNS, sample_sheet

REAL, MEASURED = 100, 200


def bacterial_rows(part, count):
    return [row for row in rows("pneumonia", part) if "bacteria" in row["findings"]][:count]


def bacterial(part, side, count):
    return np.array([framed(film("pneumonia", row), side, crop=False) for row in bacterial_rows(part, count)])


def fresh_images(model, real):
    """From seeds that chose no weights, with the index of each one's nearest real film."""
    images = model.generator.generate(range(1000, 1000 + MEASURED))
    return {"images": images, "nearest": model.sources(images, real)}


def train(real, preset, device):
    choosing = FidMetrics(list(bacterial("development", preset.pixels, MEASURED)), preset.pixels, device)
    training, began = ProjectedTraining(real, choosing, preset, device, seed=0), time.monotonic()
    show("cycle", "images", "best FID", "worst FID", "control's best", "KID", "DINOv2", "precision", "recall")
    shown = 0
    for _ in training.run():
        for cycle in [each for each in training.notes["cycles"] if "distances" in each][shown:]:
            grown, control = ([check["fid"] for check in cycle[arm]] for arm in ("grown", "control"))
            best, *others = cycle["distances"].values()
            show(cycle["cycle"], cycle["training_images"], best, max(grown), min(control or "-"), *others)
            shown += 1
    show(
        f"{torch.get_num_threads()} threads: {time.monotonic() - began:.0f} s",
        f"kept cycle {training.notes['best_cycle']}",
        f"floor against {len(choosing.reference)} films",
        choosing.fid_and_kid(list(real))[0],
    )
    return training.model


def main(part, preset, output, file):
    device = choose_device()
    real, others = np.split(bacterial("training", preset.pixels, REAL + MEASURED), [REAL])
    made = (
        np.load(file) if file else fresh_images(train(real, replace(preset, worse_by=math.inf), device), real)
    )
    fid_metrics = FidMetrics(list(bacterial(part, preset.pixels, MEASURED)), preset.pixels, device)
    images = made["images"]
    show(f"against {len(fid_metrics.reference)} films", "FID", "KID", "DINOv2", "precision", "recall")
    for name, some in (("generated", images), ("other real films", others)):
        show(name, *vars(fid_metrics.measure(list(some))).values())
    screen = Screen(list(real), preset.pixels)
    show(f"faults in {len(images)}", dict(Counter(fault for each in images for fault in screen.faults(each))))
    sheet = []
    for some in np.arange(3 * COLUMNS).reshape(3, COLUMNS):
        sheet += [("generated", images[some]), ("nearest real", real[made["nearest"][some]])]
    cv2.imwrite(str(output / "projected-gan.png"), sample_sheet(sheet))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--part", choices=PARTS, default="test")
    parser.add_argument("--preset", choices=PRESETS, default="cpu")
    parser.add_argument(
        "--images", type=Path, help="measure what benchmarks.gpu generated, and train nothing"
    )
    options = parser.parse_args()
    options.output.mkdir(exist_ok=True)
    main(options.part, PRESETS[options.preset], options.output, options.images)
