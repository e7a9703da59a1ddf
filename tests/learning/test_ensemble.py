from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score, cohen_kappa_score

from radloop_worker.learning.agreement import class_agreement
from radloop_worker.learning.task_types import MULTICLASS, MULTILABEL
from radloop_worker.learning.volumes.framing import cube, slabs
from radloop_worker.learning.volumes.networks import Layout
from radloop_worker.learning.volumes.presets import PRESETS
from radloop_worker.learning.volumes.training import EnsembleTraining, moved, oversampling, random_moves
from radloop_worker.learning.volumes.vote import Vote

CLASSES = np.eye(3, dtype=np.int8)


def training_of(preset, task=MULTICLASS, count=24):
    """Each class is a block of its own size."""
    cubes = np.random.default_rng(0).integers(20, size=(count, 16, 16, 16), dtype=np.uint8)
    for at, each in enumerate(cubes):
        each[(slice(7 - 2 * (at % 3), 9 + 2 * (at % 3)),) * 3] = 200
    labels, layout = CLASSES[np.arange(count) % 3], Layout.of(preset, 16, 3)
    options = {"task": task, "may_mirror": False}
    return EnsembleTraining(
        cubes, labels, np.arange(count), layout, preset, torch.device("cpu"), 0, **options
    )


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr("radloop_worker.learning.device.fast_dtype", lambda _: torch.float32)


@pytest.mark.parametrize("task", [MULTICLASS, MULTILABEL])
@pytest.mark.parametrize(("preset", "equal"), [("cpu", True), ("paper", False)])
def test_accumulated_gradients_equal_a_large_batchs_but_for_batchnorm(preset, equal, task):
    training, rows = (
        training_of(replace(PRESETS[preset], dropout=0, width=4, at_once=5), task),
        np.arange(12),
    )
    network, cubes = training.model.networks[0], torch.tensor(training.cubes[rows])[:, None].float()
    training.accumulate(0, cubes, rows, at_once=5)
    ours = torch.cat([each.grad.flatten() for each in network.parameters()])
    logits, labels = (
        network.train()(training.model.centred(cubes)),
        torch.tensor(training.labels[rows]).float(),
    )
    loss = torch.nn.CrossEntropyLoss() if task.exclusive else torch.nn.BCEWithLogitsLoss()
    whole = torch.autograd.grad(
        loss(logits, labels) * (1 if task.exclusive else 3), list(network.parameters())
    )
    assert torch.allclose(ours, torch.cat([each.flatten() for each in whole]), atol=1e-4) == equal


def test_it_learns_and_a_resumed_run_is_the_same_run():
    preset = replace(PRESETS["smoke"], most_voxels_seen=2e6)
    whole, resumed = training_of(preset), training_of(preset)
    for _ in whole.run():
        if whole.step == whole.steps - 5:
            state = whole.state()
    resumed.restore(state)
    assert len(list(resumed.run())) == 5
    ours, theirs = (np.stack([each.model.logits(one) for one in each.cubes]) for each in (whole, resumed))
    assert (ours == theirs).all()
    assert (whole.vote().predict(ours).probabilities.argmax(1) == whole.labels.argmax(1)).mean() > 0.9


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_builds_two_networks_of_five_blocks_that_train(name):
    training = training_of(replace(PRESETS[name], batch=4))
    assert next(training.run()) and training.curves()["network 1"][0] > 0
    convolutions = [
        sum(isinstance(each, torch.nn.Conv3d) for each in one.modules()) for one in training.model.networks
    ]
    assert (convolutions, training.model.layout.sides) == ([5, 5], (16, 12))


def test_oversampling_evens_classes_and_patients():
    sampling_probabilities = oversampling(
        CLASSES[[0, 0, 0, 0, 1]], np.array([1, 1, 1, 2, 3]), task=MULTICLASS
    )
    assert sampling_probabilities == pytest.approx([1 / 12, 1 / 12, 1 / 12, 1 / 4, 1 / 2])


@pytest.mark.parametrize("task", [MULTICLASS, MULTILABEL])
def test_scaling_restores_the_prior_and_is_then_frozen(task):
    logits = np.random.default_rng(0).normal(size=(1000, 6)).astype(np.float16)
    vote = Vote.fit(logits, CLASSES[np.repeat([0, 1, 2], [700, 250, 50])], task=task)
    together = vote.predict(logits)
    assert together.probabilities.mean(0) == pytest.approx([0.7, 0.25, 0.05], abs=2e-3)
    assert vote.predict(logits[:1]).probabilities[0] == pytest.approx(together.probabilities[0], abs=1e-6)
    agreed, opposed = vote.predict(
        np.array([[4, 0, 0, 4, 0, 0], [4, 0, 0, 0, 4, 0]], np.float16)
    ).disagreement.sum(1)
    assert agreed == pytest.approx(0, abs=1e-6) and opposed > 0.1


def test_framing_keeps_size_and_loses_no_voxel_and_a_chest_is_never_mirrored():
    assert [np.count_nonzero(cube(np.full((n, n, n), 9, np.uint8), 32, 16)) for n in (8, 32, 64)] == [
        64,
        4096,
        4096,
    ]
    volume = np.zeros((100, 20, 30), np.uint8)
    volume[41, 3, 4] = 255
    assert [each.shape for each in slabs(volume, 40) if each.any()] == [(40, 40)]
    cubes = torch.zeros(40, 1, 16, 16, 16)
    cubes[..., 10:, :, 11:] = 1
    kept, mirrored = (
        moved(cubes, random_moves(np.random.default_rng(0), len(cubes), mirror=each))
        for each in (False, True)
    )
    assert not kept[..., :8].any() and not kept[..., :8, :, :].any()
    assert mirrored[..., :8].any()


def test_kappa_and_accuracy_count_each_patient_once():
    rng = np.random.default_rng(0)
    patients = rng.integers(80, size=200)
    truth, ones = patients % 3, np.ones(200, np.float32)
    scores = CLASSES[truth] + rng.normal(size=(200, 3))
    found = class_agreement(scores, CLASSES[truth], patients, ones, average=False, seed=0)
    weights = 1 / np.bincount(patients)[patients]
    assert found.kappa.value == pytest.approx(
        cohen_kappa_score(truth, scores.argmax(1), sample_weight=weights)
    )
    assert found.accuracy.value == pytest.approx(
        accuracy_score(truth, scores.argmax(1), sample_weight=weights)
    )
    assert found.kappa.low < found.kappa.value - 0.05 and found.kappa.high > found.kappa.value + 0.05
    names = np.unique(patients)
    calls = [scores[patients == name].mean(0).argmax() for name in names]
    averaged = class_agreement(scores, CLASSES[truth], patients, ones, average=True, seed=0)
    assert averaged.kappa.value == pytest.approx(cohen_kappa_score(names % 3, calls))
    assert averaged.majority_accuracy == pytest.approx(np.bincount(names % 3).max() / len(names))
