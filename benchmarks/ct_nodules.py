"""Malignant against benign lung nodules, cross-validated by patient: size alone, the slice model and the 3D ensemble.

python -m benchmarks.ct_nodules [--preset cpu]
"""

import argparse
import os
import time
import zlib
from pathlib import Path

import numpy as np
import torch

from benchmarks.samples import show
from radloop.imaging.ct.preparation import Prepared
from radloop_worker.learning.agreement import class_agreement
from radloop_worker.learning.backbone import DINOV2, Backbone
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.evaluation import Evaluator
from radloop_worker.learning.fit import Examples, fit_head
from radloop_worker.learning.projection import SAMPLE, Projection
from radloop_worker.learning.task_types import MULTICLASS
from radloop_worker.learning.volumes.framing import cube, field_of
from radloop_worker.learning.volumes.networks import Layout
from radloop_worker.learning.volumes.presets import PRESETS
from radloop_worker.learning.volumes.training import EnsembleTraining
from radloop_worker.simulation.dataset import load_dataset
from radloop_worker.simulation.features import cached_features

FOLDS = 5


def load():
    folder = Path(os.environ["RADLOOP_SAMPLE_DATA"]) / "ct-nodules"
    dataset = load_dataset(folder / "volumes", folder / "labels.csv", print)
    folds = np.array([zlib.crc32(name.encode()) % FOLDS for name in dataset.patients])
    volumes = [Prepared.from_bytes(each) for each in dataset.previews]
    return dataset, volumes, np.unique(dataset.patients, return_inverse=True)[1], folds


def ensemble(volumes, labels, patients, train, test, preset, seed):
    layout = Layout.of(preset, field_of(volumes[row].values.shape for row in train), labels.shape[1])
    cubes = np.stack([cube(each.values, layout.field, layout.sides[0]) for each in volumes])
    options = {"task": MULTICLASS, "may_mirror": all(volumes[row].cut_out for row in train)}
    training = EnsembleTraining(
        cubes[train], labels[train], patients[train], layout, preset, choose_device(), seed, **options
    )
    began = time.monotonic()
    for _ in training.run():
        pass
    show(f"sides {layout.sides}", f"{torch.get_num_threads()} threads: {time.monotonic() - began:.0f} s")
    vote, logits = (
        training.vote(),
        torch.tensor(np.stack([training.model.logits(each) for each in cubes[test]])).float(),
    )
    first, second = vote.each(logits).unbind(1)
    return {"first network": first, "second network": second, "ensemble": vote.probabilities(logits)}


def slice_model(cells, labels, patients, train, test):
    vectors = Projection.fit(cells[np.random.default_rng(0).permutation(train)[:SAMPLE]]).project(cells)
    known = Examples(vectors, labels, patients, np.ones(len(labels), bool), MULTICLASS)[train]
    return fit_head(known, None, 0).head.predict(vectors[test]).probabilities


def main(preset):
    dataset, volumes, patients, folds = load()
    labels, backbone = dataset.labels, Backbone(DINOV2, 224).to(choose_device())
    field = field_of(each.values.shape for each in volumes)
    cells = cached_features(backbone, dataset.previews, averaged=False, advance=lambda _: None, field=field)
    area = np.array([(each.values > 0).sum((1, 2)).max() for each in volumes], np.float32)
    size = np.outer(area, [1 if name == "malignant" else -1 for name in dataset.findings])
    scores = {}
    for fold in range(FOLDS):
        split = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        found = ensemble(volumes, labels, patients, *split, preset, fold)
        for name, values in (found | {"slice model": slice_model(cells, labels, patients, *split)}).items():
            scores.setdefault(name, np.zeros(labels.shape, np.float32))[split[1]] = values
    evaluator = Evaluator(labels, patients, seed=0)

    def figure(each):
        return f"{each.value:.3f} ({each.low:.3f} to {each.high:.3f})"

    show(
        "model",
        "AUC",
        "less that of size",
        "kappa",
        "accuracy",
        "always benign",
    )
    show("largest slice's area", figure(evaluator.macro_auc(size)))
    for name, values in scores.items():
        agreed = class_agreement(values, labels, patients, np.ones(len(labels)), average=False, seed=0)
        figures = (
            evaluator.macro_auc(values),
            evaluator.compare(values, size).difference,
            agreed.kappa,
            agreed.accuracy,
        )
        show(name, *map(figure, figures), agreed.majority_accuracy)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=PRESETS, default="cpu")
    main(PRESETS[parser.parse_args().preset])
