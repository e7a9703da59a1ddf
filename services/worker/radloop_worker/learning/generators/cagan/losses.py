"""The terms of the paper's Eq. 2 to 7."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional

from radloop_worker.learning.backbone import PAPER_NETWORKS
from radloop_worker.learning.networks import load_network
from radloop_worker.learning.task_types import TaskType

PENALTY_WEIGHT = 10.0
_BINS = 32
_RELU4_1 = 18


def critic_loss(real: Tensor, fake: Tensor) -> Tensor:
    """Eq. 7, negated and without its penalty."""
    return fake.mean() - real.mean()


def gradient_penalty(critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor, mix: Tensor) -> Tensor:
    """Eq. 7's last term, at `mix` of the way from each real image to its fake. Call it outside autocast.

    Its gradient is that of the critic's derivative in one direction, which forward-mode differentiation gives.
    Differentiating a convolution's backward pass instead would take a GPU longer than all the rest of the critic.
    """
    between = torch.lerp(real, fake, mix.view(-1, 1, 1, 1)).detach().requires_grad_()
    [slope] = torch.autograd.grad(critic(between).sum(), between)
    penalty: Tensor = (torch.linalg.vector_norm(slope.requires_grad_(), dim=(1, 2, 3)) - 1).square().mean()
    [direction] = torch.autograd.grad(penalty, slope)
    with forward_ad.dual_level():
        scores = critic(forward_ad.make_dual(between.detach(), direction))
        derivative: Tensor = forward_ad.unpack_dual(scores.sum()).tangent
    return penalty.detach() + derivative - derivative.detach()


def class_loss(logits: Tensor, answers: Tensor, *, task: TaskType) -> Tensor:
    """Eq. 2 and 3. `answers` are 1, -1, or 0 for one that is unread or uncertain, which counts for nothing."""
    return (answers.abs() * task.loss(logits, (answers > 0).float())).sum(1).mean()


def normalised_mutual_information(images: Tensor, others: Tensor, bins: int = _BINS) -> Tensor:
    """(Hx + Hy) / Hxy for each pair: 1 if unrelated, up to 2. A pixel is shared between its two nearest bins."""
    levels = torch.arange(bins, device=images.device)

    def shares(pixels: Tensor) -> Tensor:
        place = (pixels.flatten(1).clamp(-1, 1) + 1) * (bins - 1) / 2
        return (1 - (place[..., None] - levels).abs()).relu()

    def entropy(probabilities: Tensor) -> Tensor:
        return -(probabilities * (probabilities + 1e-10).log()).flatten(1).sum(1)

    joint = shares(images).mT @ shares(others) / images[0].numel()
    return (entropy(joint.sum(1)) + entropy(joint.sum(2))) / entropy(joint).clamp_min(1e-6)


class VggDistance(nn.Module):
    """The mean squared difference at VGG16's relu4_1."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        network: Any = load_network(PAPER_NETWORKS["vgg16"], 224)
        self.layers = network.features[: _RELU4_1 + 1].requires_grad_(False).eval()
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(network.pretrained_cfg[name]).view(1, 3, 1, 1))

    def forward(self, images: Tensor, others: Tensor) -> Tensor:
        ours, theirs = (
            self.layers(((each + 1) / 2 - self.mean) / self.std).float() for each in (images, others)
        )
        return functional.mse_loss(ours, theirs)


def content_loss(images: Tensor, wanted: Tensor, vgg_distance: Tensor | float) -> Tensor:
    """Eq. 4. The histograms take every other row and column, which is plenty for 32 bins."""
    information = normalised_mutual_information(images[..., ::2, ::2], wanted[..., ::2, ::2])
    return vgg_distance + functional.mse_loss(images, wanted) + (1 / (information + 1e-4)).mean()
