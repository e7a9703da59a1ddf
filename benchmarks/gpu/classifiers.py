"""Embedding, fine-tuning and the 3D ensemble."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.cagan_transfer import squares
from benchmarks.gpu.comparison import clock, compare, plain
from benchmarks.samples import film, rows, show
from radloop_worker.learning import finetune
from radloop_worker.learning.backbone import DINOV2, PAPER_NETWORKS, Backbone
from radloop_worker.learning.fit import Examples, fit_head
from radloop_worker.learning.projection import SAMPLE, Projection
from radloop_worker.learning.task_types import MULTICLASS, MULTILABEL
from radloop_worker.learning.volumes import presets
from radloop_worker.learning.volumes.networks import Layout
from radloop_worker.learning.volumes.training import EnsembleTraining

CLASSES = ("normal", "bacteria", "vir")
NETWORKS = {"DINOv2": DINOV2, "DenseNet-121": PAPER_NETWORKS["densenet121"]}
_IMAGES_SEEN, _VOLUMES, _VOLUMES_SEEN = 3200, 64, 640


def table(part):
    return rows("pneumonia", part)[: 1000 if part == "training" else 500]


def films(part, side):
    found = table(part)
    labels = np.array([[name in row["findings"] for name in CLASSES] for row in found], np.int8)
    patients = np.unique([row["patient"] for row in found], return_inverse=True)[1]
    return squares([film("pneumonia", row) for row in found], side), labels, patients


def embedding(preset, device):
    """A model that was fitted to float32 vectors is also given the fast format's, as workers of two kinds would."""
    side = finetune.PRESETS[preset].pixels
    (images, labels, patients), (unseen, truth, _) = films("training", side), films("test", side)
    backbone = Backbone(DINOV2, side).to(device)

    def cells(some):
        size = backbone.batch_size
        return np.concatenate([backbone.cells(some[at : at + size]) for at in range(0, len(some), size)])

    def timed():
        cells(unseen[-backbone.batch_size - len(unseen) % backbone.batch_size :])
        began = clock()
        return cells(unseen), len(unseen) / (clock() - began)

    with plain():
        known, exact = cells(images), timed()
    projection = Projection.fit(known[:SAMPLE])
    examples = Examples(projection.project(known), labels, patients, np.ones(len(labels), bool), MULTICLASS)
    head, answers = fit_head(examples, None, 0).head, []
    for name, (found, pace) in (("plain", exact), ("radloop", timed())):
        answers.append(head.predict(projection.project(found)).probabilities)
        show("Embedding", name, f"{pace:.0f} a second", f"AUC {roc_auc_score(truth, answers[-1]):.4f}")
    apart, changed = (
        np.abs(answers[0] - answers[1]),
        (head.calls(answers[0]) != head.calls(answers[1])).any(1),
    )
    show(
        "Embedding",
        f"probabilities differ by {apart.mean():.4f} on average, {apart.max():.4f} at most",
        f"{changed.sum()} of {len(changed)} calls change",
    )


def fine_tuning(preset, device, steps):
    size = finetune.PRESETS[preset]
    size = replace(size, most_images_seen=min(size.most_images_seen, _IMAGES_SEEN))
    known, (unseen, truth, _) = films("training", size.pixels), films("test", size.pixels)

    def start(network):
        backbone = Backbone(network, size.pixels).to(device)
        return finetune.FineTuning(backbone, *known, task=MULTICLASS, preset=size, seed=0)

    def quality(training):
        list(training.run())
        return roc_auc_score(truth, training.logits(unseen))

    for name, network in NETWORKS.items():
        compare(f"Fine-tuning {name}", partial(start, network), steps, quality)


def ensemble(preset, device, steps):
    """On drawn volumes: noise, with a faint cube somewhere in every other one."""
    size = presets.PRESETS[preset]
    side, rng = size.sides[0], np.random.default_rng(0)
    size = replace(size, most_voxels_seen=min(size.most_voxels_seen, _VOLUMES_SEEN * side**3))
    cubes = rng.integers(200, size=(2 * _VOLUMES, side, side, side), dtype=np.uint8)
    for cube in cubes[1::2]:
        cube[tuple(slice(at, at + side // 8) for at in rng.integers(side // 4, side * 5 // 8, 3))] += 50
    labels = (np.arange(_VOLUMES) % 2).astype(np.int8)[:, None]

    def start():
        known = cubes[:_VOLUMES], labels, np.arange(_VOLUMES)
        layout = Layout.of(size, side, 1)
        return EnsembleTraining(*known, layout, size, device, 0, task=MULTILABEL, may_mirror=False)

    def quality(training):
        list(training.run())
        return roc_auc_score(labels, [training.model.logits(cube).mean() for cube in cubes[_VOLUMES:]])

    compare("3D ensemble", start, steps, quality)
