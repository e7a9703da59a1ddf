from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from radloop_launcher.demo.phantoms import make_phantom
from radloop_worker.learning.backbone import Backbone
from radloop_worker.learning.generators.augmentation import augment
from radloop_worker.learning.generators.pixels import framed
from radloop_worker.learning.generators.projected import vae
from radloop_worker.learning.generators.projected.discriminators import NETWORK, Projector, hinge_loss
from radloop_worker.learning.generators.projected.gan import Gan
from radloop_worker.learning.generators.projected.presets import PRESETS
from radloop_worker.learning.generators.projected.training import ProjectedTraining
from radloop_worker.learning.generators.quality import Distances

CPU, SMOKE = torch.device("cpu"), PRESETS["smoke"]


class Scripted:
    """Stands in for FidMetrics, and gives each cycle the distance that the test wants."""

    reference = range(10)

    def __init__(self, *distances):
        self.distances = iter(distances)

    def fid_and_kid(self, images):
        return float(np.mean(images)), float(np.mean(images))

    def measure(self, images):
        return Distances(*[next(self.distances)] * 5)


def training(fid_metrics, **changes):
    real = np.stack([make_phantom(seed, 64).pixels for seed in range(8)])
    return ProjectedTraining(real, fid_metrics, replace(SMOKE, **changes), CPU, 0, enforce=False)


def test_the_hinge_loss_and_the_vaes_divergence():
    assert hinge_loss(torch.tensor([2.0, 0.5]), torch.tensor([-3.0, 1.0])) == 0.25 + 1
    mean, spread = torch.randn(3, 5), torch.rand(3, 5) + 0.1
    expected = kl_divergence(Normal(mean, spread), Normal(0, 1)).sum(1).mean()
    assert vae.divergence(mean, 2 * spread.log()).item() == pytest.approx(expected.item(), rel=1e-5)


def test_the_quickened_efficientnet_gives_the_same_features_and_gradients():
    ours, plain = Projector(SMOKE).backbone, Backbone(NETWORK, 64)
    plain.stages, images = ours.stages, (255 * torch.rand(2, 1, 64, 64)).requires_grad_()
    results = []
    for backbone in (ours, plain):
        maps = backbone.maps(images)
        results.append([*maps, *torch.autograd.grad(sum(each.square().mean() for each in maps), images)])
    assert [each.shape[-1] for each in results[0][:4]] == [16, 8, 4, 2]
    assert all((a - b).norm() < 1e-3 * b.norm() for a, b in zip(*results, strict=True))


@pytest.mark.parametrize("preset", ["gpu", "paper"])
def test_the_large_presets_play_and_leave_the_projector_alone(preset):
    preset = replace(PRESETS[preset], width=4, projected_width=4)
    projector, gan = Projector(preset), Gan(preset, CPU)
    frozen, before = (
        {name: value.clone() for name, value in each.state_dict().items()} for each in (projector, gan)
    )
    gan.train_step(torch.rand(2, 1, 256, 256), torch.randn(2, 256), projector)
    gan.update_average()
    assert all(value.equal(frozen[name]) for name, value in projector.state_dict().items())
    assert not any(value.equal(before[name]) for name, value in gan.named_parameters() if value.dim() > 1)
    assert gan.average.generate([1]).shape == (1, 256, 256)


def test_augmentation_passes_gradients_and_never_mirrors():
    ramp = torch.linspace(-1, 1, 32).expand(50, 1, 32, 32).clone().requires_grad_()
    seen = augment(ramp, cutout=False)
    assert (seen[..., 16, 4:-4].diff() > 0).all()
    assert torch.autograd.grad(augment(ramp).sum(), ramp)[0].abs().sum((1, 2, 3)).all()


def test_the_query_keeps_the_highest_cosines_with_a_cap_for_each_real_image():
    angles = np.array([0.3, 0.01, 0.02, 0.03, 1.4, 3])
    generated = np.stack([np.cos(angles), np.sin(angles)], 1) * np.arange(1, 7)[:, None]
    chosen, sources = vae.query(generated, np.array([[5.0, 0], [0, 1], [0, -1], [1, -9]]), 3)
    assert (chosen.tolist(), sources.tolist()) == ([1, 2, 4], [0, 0, 1])


def test_cycles_grow_the_set_keep_the_best_and_stop_when_one_is_worse():
    run, weights = training(Scripted(5, 3, 4), cycles=4), {}
    for _ in run.run():
        weights[len(run.samples())] = weights.get(len(run.samples()), run.model.generator.out.weight.clone())
    cycles = run.notes["cycles"]
    assert [len(each["control"]) for each in cycles] == [0, 1, 1]
    assert (
        8 == cycles[0]["training_images"] < cycles[1]["training_images"] < cycles[2]["training_images"] <= 16
    )
    assert (run.notes["best_cycle"], run.progress) == (1, 1)
    assert run.model.generator.out.weight.equal(weights[2])
    assert not weights[2].equal(weights[1])
    assert run.gans["control"].played == run.gans["grown"].played


def test_a_resumed_run_is_the_same_run():
    first, second = training(Scripted(5, 3)), training(Scripted(3))
    for stage in first.run():
        if stage.name == "Cycle 1: generating":
            state = first.state()
    second.restore(state)
    list(second.run())
    assert all(value.equal(first.state()[name]) for name, value in second.state().items())


def test_framing_pads_or_crops_and_never_stretches():
    image = np.full((4, 8), 9, np.uint8)
    image[:, 2:6] = 200
    assert framed(image, 4, crop=True).tolist() == [[200] * 4] * 4
    assert framed(image, 8, crop=False).tolist() == np.pad(image, ((2, 2), (0, 0))).tolist()
