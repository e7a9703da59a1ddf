"""Every network's gradients in bfloat16, against float32. A processor without bfloat16 emulates it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode

from radloop_worker.learning import finetune
from radloop_worker.learning.backbone import DINOV2, PAPER_NETWORKS, Backbone
from radloop_worker.learning.device import autocast
from radloop_worker.learning.generators.cagan import presets as cagan_presets
from radloop_worker.learning.generators.cagan.training import CaganTraining
from radloop_worker.learning.generators.deformation import control_points, deform
from radloop_worker.learning.task_types import MULTILABEL
from radloop_worker.learning.volumes import presets as volume_presets
from radloop_worker.learning.volumes.networks import Layout, Network
from tests.learning import test_cagan, test_ensemble, test_projected_gan
from tests.learning.test_cagan import films  # noqa: F401


def use(monkeypatch, dtype):
    monkeypatch.setattr("radloop_worker.learning.device.fast_dtype", lambda _: dtype)


def first_gradients(training):
    """Those of each optimizer's first step. No weight moves, so both formats meet the same networks."""
    gradients = {}

    def keep(optimizer, *_):
        weights = [each for group in optimizer.param_groups for each in group["params"]]
        gradients.setdefault(
            optimizer, [each.grad.flatten().clone() for each in weights if each.grad is not None]
        )
        optimizer.zero_grad()

    with register_optimizer_step_pre_hook(keep):
        for _ in training.run():
            if len(gradients) == len(training.optimizers):
                break
    return list(gradients.values())


def ensemble(_):
    return test_ensemble.training_of(
        replace(volume_presets.PRESETS["smoke"], at_once=8, dropout=0, most_voxels_seen=1)
    )


def class_aware_gan(films):  # noqa: F811
    return CaganTraining(films, cagan_presets.PRESETS["smoke"], test_cagan.CPU, 1)


def projected_gan(_):
    return test_projected_gan.training(test_projected_gan.Scripted(1, 1, 1, 1))


def tuning(network):
    def start(films):  # noqa: F811
        preset = replace(finetune.PRESETS["smoke"], pixels=56, batch=2)
        options = {"task": MULTILABEL, "preset": preset, "seed": 0}
        tuning = finetune.FineTuning(
            Backbone(network, 56), films.images[:, :56, :56], films.labels, np.arange(24), **options
        )
        torch.manual_seed(0)
        torch.nn.init.normal_(
            tuning._classifier.weight, std=0.01
        )  # from zero, no gradient would reach the backbone
        # Statistics of a small batch magnify any rounding, even in float32, and would hide a real fault.
        tuning.networks.train = lambda *_: None
        return tuning

    return pytest.param(start, id=network)


@pytest.mark.parametrize(
    "start",
    [ensemble, class_aware_gan, projected_gan, *map(tuning, [DINOV2, *PAPER_NETWORKS.values()])],
)
def test_gradients_in_the_fast_format_match_full_precision(start, films, monkeypatch):  # noqa: F811
    found = []
    for dtype in (torch.float32, torch.bfloat16):
        use(monkeypatch, dtype)
        found.append(first_gradients(start(films)))
    assert found[0] and not all(
        torch.cat(exact).equal(torch.cat(fast)) for exact, fast in zip(*found, strict=True)
    )
    for exact, fast in zip(*found, strict=True):
        whole = torch.cat(exact).norm()
        # Layer by layer, since one wrong layer is lost in the whole. The floor is for those whose gradient is nil.
        errors = [float((a - b).norm() / (a.norm() + 0.02 * whole)) for a, b in zip(exact, fast, strict=True)]
        assert max(errors) < 0.7


def test_a_film_is_deformed_in_full_precision(monkeypatch):
    use(monkeypatch, torch.bfloat16)
    film, points = torch.rand(1, 1, 256, 256), control_points([0])
    with autocast(torch.device("cpu")):
        fast = deform(film, points)
    assert torch.allclose(fast, deform(film, points), atol=1e-4)


@pytest.mark.parametrize("field", [16, 34, 64])
def test_no_3d_convolution_gets_a_2x2x2_input_in_bfloat16(field, monkeypatch):
    """Only some processors get its weight gradient wrong, so the comparison above may not show it here."""
    inputs = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.aten.convolution.default:
                inputs.append((args[0].shape[-1], args[0].dtype))
            return function(*args, **kwargs or {})

    use(monkeypatch, torch.bfloat16)
    layout = Layout.of(replace(volume_presets.PRESETS["demo"], width=2), field, 2)
    with Watch(), autocast(torch.device("cpu")):
        for side in layout.sides:
            Network(layout, side)(torch.zeros(2, 1, side, side, side))
    assert {dtype for side, dtype in inputs if side == 2} == {torch.float32}
    assert torch.bfloat16 in dict(inputs).values()
