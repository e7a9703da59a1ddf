"""The `gpu` and `paper` presets at full size on the meta device, which has shapes and no values. So what would
fail only on a GPU fails here: tensors on two devices, and steps that a CUDA graph could not replay."""

import sys
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from radloop_worker.learning import finetune
from radloop_worker.learning.backbone import DINOV2, PAPER_NETWORKS, Backbone
from radloop_worker.learning.generators.cagan import presets as cagan_presets
from radloop_worker.learning.generators.cagan.training import CaganTraining, Films
from radloop_worker.learning.generators.projected import presets as projected_presets
from radloop_worker.learning.generators.projected.training import ProjectedTraining
from radloop_worker.learning.generators.quality import FidMetrics
from radloop_worker.learning.task_types import MULTILABEL
from radloop_worker.learning.training import Stage, Training
from radloop_worker.learning.volumes import presets as volume_presets
from radloop_worker.learning.volumes.networks import Layout
from radloop_worker.learning.volumes.training import EnsembleTraining

pytestmark = [pytest.mark.services, pytest.mark.filterwarnings("ignore:.*copying from a non-meta")]
META, aten = torch.device("meta"), torch.ops.aten
_TRANSFERS = (aten._to_copy.default, aten.copy_.default)
_INDEXING = (aten.index.Tensor, aten.index_put_.default)


class LikeAGpu(TorchDispatchMode):
    recording = False

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        on_host = any(each.is_cpu and each.dim() for each in tensors)
        if self.recording:
            assert not on_host, f"{function} uses the host in a CUDA graph"
        if not any(each.is_meta for each in tensors):
            return function(*args, **kwargs or {})
        assert not on_host or function in _TRANSFERS + _INDEXING, f"{function} mixes devices"
        if function is aten._adaptive_avg_pool2d.default:
            assert not any(a % b for a, b in zip(args[0].shape[-2:], args[1], strict=True)), "not on MPS"
        is_item = function is aten._local_scalar_dense.default
        if is_item or (function is aten._to_copy.default and kwargs.get("device") == torch.device("cpu")):
            assert not self.recording, f"{function} reads a value in a CUDA graph"
            return 1 if is_item else torch.rand(args[0].shape).to(kwargs.get("dtype") or args[0].dtype)
        return None if function is aten._fused_adamw_.default else function(*args, **kwargs or {})

    @contextmanager
    def graph(self):
        self.recording = True
        yield
        self.recording = False


@pytest.fixture
def gpu(monkeypatch):
    mode, calls = LikeAGpu(), {}

    def on_device(training, function, *inputs):
        inputs, before = [each.to(META) for each in inputs], calls.get(training._running)
        calls[training._running] = [each.shape for each in inputs]
        assert before in (None, calls[training._running])
        with mode.graph() if before else nullcontext():
            return function(*inputs)

    monkeypatch.setattr(Training, "on_device", on_device)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda *_: None)
    with mode:
        yield


def run_every_stage(training):
    training.stages = [replace(stage, steps=min(stage.steps, 2)) for stage in training.stages]
    assert {stage.name for stage in training.run()} == {
        stage.name for stage in training.stages if stage.steps
    }
    training.restore(training.state())


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def answers(count):
    return (np.arange(count) % 2).astype(np.int8)[:, None]


@pytest.mark.parametrize(("preset", "network"), [("gpu", DINOV2), ("paper", PAPER_NETWORKS["resnet18"])])
def test_fine_tuning(gpu, preset, network):
    size = replace(finetune.PRESETS[preset], patience=1)
    backbone, images = Backbone(network, size.pixels).to(META), noise(80, size.pixels, size.pixels)
    tuning = finetune.FineTuning(
        backbone, images, answers(80), np.arange(80), task=MULTILABEL, preset=size, seed=0
    )
    tuning.stages = tuning.stages[:2]
    run_every_stage(tuning)


@pytest.mark.parametrize("preset", ["gpu", "paper"])
def test_class_aware_gan(gpu, preset):
    size = cagan_presets.PRESETS[preset]
    images = noise(12, size.pixels, size.pixels)
    run_every_stage(
        training := CaganTraining(Films(images, answers(12), MULTILABEL, images, images), size, META, 0)
    )
    [made] = training.model.generate(noise(512, 420), answers(1)[0], 1 - answers(1), [0])
    assert made.shape == (512, 420)


@pytest.mark.parametrize("preset", ["gpu", "paper"])
def test_projected_gan(gpu, preset):
    size = replace(projected_presets.PRESETS[preset], cycles=0, checks=1, measured=6)
    real = noise(6, size.pixels, size.pixels)
    run_every_stage(ProjectedTraining(real, FidMetrics(list(real), size.pixels, META), size, META, 0))


@pytest.mark.parametrize("preset", ["gpu", "paper"])
def test_ensemble(gpu, preset):
    size = volume_presets.PRESETS[preset]
    side = size.sides[0]
    data = noise(2, side, side, side), answers(2), np.arange(2), Layout.of(size, side, 1)
    run_every_stage(training := EnsembleTraining(*data, size, META, 0, task=MULTILABEL, may_mirror=False))
    assert training.model.logits(data[0][0]).shape == (2,)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda x: x + torch.ones(2), "mixes devices"),
        (lambda x: x + torch.ones(2).to(META), "uses the host"),
        (lambda x: x * float(x.sum()), "reads a value"),
        (lambda x: torch.nn.functional.adaptive_avg_pool2d(x.new_ones(1, 64, 64), 12), "not on MPS"),
    ],
)
def test_the_check_catches(gpu, fault, said):
    training = Training(META, 0)
    step = lambda *_: training.on_device(lambda x: {"loss": fault(x).sum()}, torch.ones(2))  # noqa: E731
    training.stages = [Stage("faulty", 2, step)]
    with pytest.raises(AssertionError, match=said):
        run_every_stage(training)
