"""Each term of the class-aware GAN's losses against a value computed another way, and its training."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from scipy import ndimage, special, stats
from sklearn.metrics import log_loss

from benchmarks.gpu.comparison import textbook_gradient_penalty
from radloop_launcher.demo.phantoms import make_phantom
from radloop_worker.learning.arrays import NOT_READ, UNCERTAIN
from radloop_worker.learning.errors import LearningError
from radloop_worker.learning.generators.cagan import losses
from radloop_worker.learning.generators.cagan.lungs import dice, mask_loss, rough_mask
from radloop_worker.learning.generators.cagan.model import Variant
from radloop_worker.learning.generators.cagan.networks import Critic
from radloop_worker.learning.generators.cagan.presets import PRESETS
from radloop_worker.learning.generators.cagan.round import shares, sources_for
from radloop_worker.learning.generators.cagan.teacher import Teacher
from radloop_worker.learning.generators.cagan.training import CaganTraining, Films
from radloop_worker.learning.generators.deformation import control_points, deform
from radloop_worker.learning.generators.goals import Goal, learnable_goals, signs
from radloop_worker.learning.generators.pixels import resized, to_tensor
from radloop_worker.learning.task_types import MULTICLASS, MULTILABEL

CPU = torch.device("cpu")
rng = np.random.default_rng(0)


def random(*shape):
    return torch.tensor(rng.uniform(-1, 1, shape), dtype=torch.float32)


@pytest.fixture(scope="module")
def films():
    phantoms = [make_phantom(seed, 64) for seed in range(24)]
    images, masks = (np.stack([getattr(each, name) for each in phantoms]) for name in ("pixels", "lungs"))
    labels = np.array(
        [[name in each.findings for name in ("Effusion", "Mass")] for each in phantoms], np.int8
    )
    return Films(images, labels, MULTILABEL, images, masks)


def trained(films, preset=PRESETS["smoke"], **options):
    training = CaganTraining(films, preset, CPU, 1, **options)
    list(training.run())
    return training


def test_the_critic_loss_is_the_negated_wasserstein_distance_of_a_shift():
    fake = random(50)
    assert losses.critic_loss(fake + 2, fake) == pytest.approx(-stats.wasserstein_distance(fake + 2, fake))


def test_the_gradient_penalty_of_a_quadratic_critic():
    real, fake, mix = random(3, 1, 4, 4), random(3, 1, 4, 4), torch.tensor([0, 0.3, 1])
    slopes = [np.linalg.norm(2 * ((1 - m) * a + m * b)) for a, b, m in zip(real, fake, mix, strict=True)]
    penalty = losses.gradient_penalty(lambda x: x.square().sum((1, 2, 3)), real, fake, mix)
    assert penalty.item() == pytest.approx(np.mean((np.array(slopes) - 1) ** 2), rel=1e-5)


def test_the_class_loss_is_cross_entropy_over_what_was_answered():
    logits, classes = 3 * random(6, 3), np.arange(6) % 3
    one_hot = torch.tensor(signs(np.eye(3, dtype=np.int8)[classes]))
    expected = log_loss(classes, special.softmax(logits.double().numpy(), 1))
    assert losses.class_loss(logits, one_hot, task=MULTICLASS) == pytest.approx(expected, rel=1e-5)
    labels = np.array([[n % 2, UNCERTAIN, NOT_READ] for n in range(6)], np.int8)
    expected = log_loss(labels[:, 0], special.expit(logits[:, 0].double().numpy()))
    assert losses.class_loss(logits, torch.tensor(signs(labels)), task=MULTILABEL) == pytest.approx(
        expected, rel=1e-5
    )


def hard_information(image, other):
    joint = np.histogram2d(image.ravel(), other.ravel(), 32, [(-1 - 1 / 31, 1 + 1 / 31)] * 2)[0]
    return (stats.entropy(joint.sum(0)) + stats.entropy(joint.sum(1))) / stats.entropy(joint.ravel())


def test_soft_mutual_information_is_the_hard_one_at_the_bins_and_follows_it_between(films):
    images = to_tensor(films.images[:4], CPU)
    others = torch.stack([images[0], images[1] ** 3, images[3], random(1, 64, 64)])
    on_bins = [((each + 1) * 15.5).round() / 15.5 - 1 for each in (images, others)]
    hard = [hard_information(a.numpy(), b.numpy()) for a, b in zip(*on_bins, strict=True)]
    assert losses.normalised_mutual_information(*on_bins).tolist() == pytest.approx(hard, abs=1e-3)
    assert (
        losses.normalised_mutual_information(images, others).argsort().tolist() == np.argsort(hard).tolist()
    )


def test_the_content_loss_adds_its_three_terms():
    images, wanted = ((15.5 * (random(1, 1, 32, 32) + 1)).round() / 15.5 - 1 for _ in range(2))
    information = hard_information(images[..., ::2, ::2].numpy(), wanted[..., ::2, ::2].numpy())
    expected = 0.7 + ((images - wanted).numpy() ** 2).mean() + 1 / (information + 1e-4)
    assert losses.content_loss(images, wanted, 0.7).item() == pytest.approx(expected, abs=1e-3)


def test_the_vgg_distance_is_taken_at_relu4_1_of_torchvisions_network():
    ours, theirs = losses.VggDistance(), torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    convolutions = [at for at, layer in enumerate(theirs) if isinstance(layer, torch.nn.Conv2d)]
    theirs = theirs[: convolutions[2 + 2 + 3] + 2]
    theirs.load_state_dict(ours.layers.state_dict())
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    images = random(2, 1, 1, 32, 32)
    a, b = (theirs(normalise(each.expand(1, 3, -1, -1) / 2 + 0.5)) for each in images)
    assert ours(*images).item() == pytest.approx(((a - b) ** 2).mean().item(), rel=1e-4)


def test_the_mask_loss_is_cross_entropy_and_soft_dice():
    logits, mask = 2 * random(1, 1, 8, 8), (random(1, 1, 8, 8) > 0).float()
    p, m = special.expit(logits.double().numpy().ravel()), mask.numpy().ravel()
    assert mask_loss(logits, mask).item() == pytest.approx(
        log_loss(m, p) + 1 - 2 * p @ m / (p + m).sum(), rel=1e-4
    )


def test_the_teacher_is_content_with_plain_cases_of_the_target_and_not_with_others(films):
    teacher = Teacher(films.images, signs(films.labels), CPU)
    ill = to_tensor(films.images[films.labels[:, 0] == 1], CPU)
    finding = torch.zeros(len(ill), dtype=torch.long)
    assert teacher(ill, finding, finding + 1) < 0.2 * teacher(ill, finding, finding)


def test_a_deformation_is_seeded_never_folds_and_moves_film_and_mask_alike(films):
    points = control_points(range(200))
    assert points[7].equal(control_points([7])[0])
    assert len(points.flatten(1).unique(dim=0)) == 200
    ramp = torch.linspace(0, 1, 64).expand(200, 1, 64, 64)
    assert (deform(ramp, points, sharp=False).diff()[..., 1:-1] > 0).all()
    mask = torch.tensor(films.masks[:1, None] / 255).float()
    large = torch.tensor(ndimage.zoom(mask, (1, 1, 4, 4), order=0, grid_mode=True, mode="nearest"))
    moved, moved_large = deform(mask, points[:1]) > 0.5, deform(large, points[:1])[..., 2::4, 2::4] > 0.5
    assert dice(moved * 1.0, moved_large * 1.0) > 0.96 > dice(moved * 1.0, mask)


def test_rough_masks_find_the_lungs(films):
    rough, true = (
        torch.tensor(np.stack(each)[:, None] / 255)
        for each in ([*map(rough_mask, films.images)], films.masks)
    )
    assert dice(rough, true).mean() > 0.7


def test_a_round_favours_rare_findings_and_informative_sources():
    labels = np.array([[n % 2, n < 4, n < 2] for n in range(100)], np.int8)
    goals = learnable_goals(labels, task=MULTILABEL)
    assert goals == [Goal(finding, present) for finding in (0, 1) for present in (True, False)]
    assert goals[shares(labels, goals).argmax()] == Goal(1, True)
    assert set(sources_for(Goal(1, True), labels, np.arange(100.0), transfer=True)) == {
        *range(4),
        *range(84, 100),
    }


@pytest.mark.parametrize("stop", [2, 10])
def test_a_resumed_run_is_the_same_run(films, stop):
    first, second = (CaganTraining(films, PRESETS["smoke"], CPU, 1) for _ in range(2))
    for _ in first.run():
        if first.step == stop:
            state = first.state()
    second.restore(state)
    list(second.run())
    assert second.curves() == first.curves()
    assert all(value.equal(first.state()[name]) for name, value in second.state().items())


def test_a_run_that_diverges_says_so(films):
    with pytest.raises(LearningError, match="diverged at step"):
        trained(films, replace(PRESETS["smoke"], rate=1e4))


@pytest.mark.parametrize(
    ("preset", "variant"), [("gpu", "cagan"), ("paper", "cagan"), ("cpu", "gan"), ("cpu", "dagan")]
)
def test_every_preset_and_ablation_trains_and_generates(films, preset, variant):
    sizes = {name: value for name, value in vars(PRESETS["smoke"]).items() if type(value) is int}
    training = trained(films, replace(PRESETS[preset], **sizes | {"steps": 2}), variant=Variant(variant))
    label = films.labels[0]
    a, b, again = training.model.generate(films.images[0, :48], label, np.tile(label, (3, 1)), [5, 6, 5])
    assert a.shape == (224, 299)
    assert np.abs(a.astype(int) - again).mean() < 0.1 * np.abs(a.astype(int) - b).mean()
    assert ("class, generated" in training.curves()) == (variant == "cagan")


@pytest.mark.parametrize(("before", "after"), [((64, 64), 12), ((512, 420), 128), ((64, 64), 16)])
def test_shrinking_is_the_adaptive_pooling_that_stored_generators_learned_with(before, after):
    images = torch.rand(2, 3, *before)
    assert torch.allclose(resized(images, after), torch.nn.AdaptiveAvgPool2d(after)(images), atol=1e-6)


def test_the_gradient_penalty_has_the_textbook_ones_value_and_gradients():
    critic = Critic(PRESETS["smoke"], 1)
    real, fake = torch.rand(2, 3, 1, 64, 64)
    goals, mix = torch.tensor([0, 1, 1]), torch.rand(3)
    found = []
    for penalty in (losses.gradient_penalty, textbook_gradient_penalty):
        value = penalty(lambda images: critic(images, goals)[0], real, fake, mix)
        found.append([value, *torch.autograd.grad(value, list(critic.parameters()), materialize_grads=True)])
    assert found[0][1].abs().max() > 1e-3
    torch.testing.assert_close(*found)
