"""The lung U-Net's Dice, and how often a CAGAN's class transfers convince a classifier that it never met.

python -m benchmarks.cagan_transfer OUTPUT_FOLDER [--set nih] [--part development] [--preset gpu --weights FILE]
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file

from benchmarks.samples import PARTS, film, rows, show
from radloop_worker.learning.backbone import DINOV2, Backbone, square
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.fit import Examples, fit_head
from radloop_worker.learning.generators.cagan.lungs import dice
from radloop_worker.learning.generators.cagan.model import Cagan
from radloop_worker.learning.generators.cagan.presets import PRESETS
from radloop_worker.learning.generators.cagan.training import CaganTraining, Films
from radloop_worker.learning.generators.goals import Goal
from radloop_worker.learning.generators.pixels import resized, to_tensor
from radloop_worker.learning.generators.sheets import COLUMNS, sample_sheet
from radloop_worker.learning.projection import SAMPLE, Projection
from radloop_worker.learning.task_types import MULTILABEL

FINDINGS = {"pneumonia": ["pneumonia"], "nih": ["Effusion", "Cardiomegaly"]}
LABELLED, SOURCES = 800, 100


def labels_of(name, table):
    if name == "pneumonia":
        return np.array([[row["findings"] != "normal"] for row in table], np.int8)
    return np.array([[each in row["findings"] for each in FINDINGS[name]] for row in table], np.int8)


def squares(images, side):
    return np.array([square(image, side) for image in images], np.uint8).reshape(-1, side, side)


def outlined(name, part, side):
    table = rows("lung-masks", part) if name == "pneumonia" else []
    return [
        squares([film("lung-masks", row, folder) for row in table], side) for folder in ("images", "masks")
    ]


def training_on(name, preset, device):
    table = rows(name, "training")[:LABELLED]
    images = squares([film(name, row) for row in table], preset.pixels)
    films = Films(images, labels_of(name, table), MULTILABEL, *outlined(name, "training", preset.pixels))
    return CaganTraining(films, preset, device, seed=0)


def train(name, preset, device):
    training, seconds, last = training_on(name, preset, device), {}, time.monotonic()
    for stage in training.run():
        seconds[stage.name] = seconds.get(stage.name, 0) - last + (last := time.monotonic())
    show(
        f"{torch.get_num_threads()} threads", *(f"{stage}: {spent:.0f} s" for stage, spent in seconds.items())
    )
    return training.model


def independent_classifier(images, labels, table, device):
    """radloop's default model, fitted to the same real films. It shares no network with the generator."""
    backbone = Backbone(DINOV2, 224).to(device)

    def cells(some):
        return np.concatenate([backbone.cells(some[at : at + 8]) for at in range(0, len(some), 8)])

    projection = Projection.fit(cells(images[:SAMPLE]))
    vectors, patients = (
        projection.project(cells(images)),
        np.unique([row["patient"] for row in table], return_inverse=True)[1],
    )
    head = fit_head(Examples(vectors, labels, patients, np.ones(len(labels), bool), MULTILABEL), None, 0).head
    return lambda some: head.calls(head.predict(projection.project(cells(some))).probabilities)


def main(name, part, preset, output, weights):
    device, table = choose_device(), rows(name, "training")[:LABELLED]
    images, labels = [film(name, row) for row in table], labels_of(name, table)
    if weights:
        model = Cagan(preset, labels.shape[1]).to(device).eval()
        model.load_state_dict(load_file(weights))
    else:
        model = train(name, preset, device)
    calls = independent_classifier(images, labels, table, device)
    if name == "pneumonia":
        films, masks = (to_tensor(each, device) for each in outlined(name, part, 224))
        found = resized(model.masks(resized(films, preset.pixels)), 224) > 0.5
        show(f"Dice on {len(films)} films", float(dice(found.float(), (masks > 0).float()).mean()))
    unseen, sheet = rows(name, part), []
    known = labels_of(name, unseen)
    show("transfer", "films", "called so before", "called so after", "control changes class")
    for finding, title in enumerate(FINDINGS[name]):
        for present in (True, False):
            chosen = np.flatnonzero(known[:, finding] != present)[:SOURCES]
            sources, goal = [film(name, unseen[at]) for at in chosen], Goal(finding, present)
            changed, kept = zip(
                *(
                    model.generate(
                        image,
                        known[at],
                        np.stack([goal.applied(known[at], task=MULTILABEL), known[at]]),
                        [at, at],
                    )
                    for image, at in zip(sources, chosen, strict=True)
                ),
                strict=True,
            )
            before, after, control = (calls(each)[:, finding] for each in (sources, changed, kept))
            direction = f"{'add' if present else 'remove'} {title}"
            show(
                direction,
                len(chosen),
                *(each.mean() for each in (before == present, after == present, control != before)),
            )
            sheet += [
                ("real", sources[:COLUMNS]),
                ("deformed, same label", kept[:COLUMNS]),
                (direction, changed[:COLUMNS]),
            ]
    cv2.imwrite(str(output / f"{name}.png"), sample_sheet(sheet))
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--set", choices=FINDINGS, default="pneumonia")
    parser.add_argument("--part", choices=PARTS, default="test")
    parser.add_argument("--preset", choices=PRESETS, default="cpu")
    parser.add_argument("--weights", type=Path, help="judge what benchmarks.gpu trained, and train nothing")
    options = parser.parse_args()
    options.output.mkdir(exist_ok=True)
    main(options.set, options.part, PRESETS[options.preset], options.output, options.weights)
