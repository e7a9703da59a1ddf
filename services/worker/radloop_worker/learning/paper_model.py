"""The baseline of the class-aware GAN paper: an ImageNet DenseNet-121, pooled, with only a logistic layer trained."""

import numpy as np
import torch
from torch import Tensor

from radloop_worker.learning.calibration import minimise
from radloop_worker.learning.fit import Examples, Fit, Population
from radloop_worker.learning.head import DROPOUT, PASSES, Head

NETWORK = "densenet121.tv_in1k"
PIXELS = 224
# On standardised features, as scikit-learn's 1 / C. A weak penalty would flatter whatever is compared with it.
_PENALTY = 300.0


def fit_paper_head(examples: Examples, population: Population, seed: int) -> Fit:
    sample = np.concatenate([examples.vectors, population.unread]).astype(np.float32)
    centre = sample.mean(0)
    scale = 1 / np.maximum(sample.std(0), 1e-4) / np.float32(_PENALTY**0.5)
    features = torch.from_numpy((examples.vectors - centre) * scale)
    targets, weights = map(torch.from_numpy, examples.task.loss_targets(examples.labels))
    findings = targets.shape[1]
    weight = torch.zeros(len(centre), findings, requires_grad=True)
    bias = torch.zeros(findings, requires_grad=True)

    def loss() -> Tensor:
        logits = features @ weight + bias
        errors = examples.task.loss(logits, targets)
        return (weights * errors).sum() + (weight.square().sum() + 0.01 * bias.square().sum()) / 2

    minimise(loss, [weight, bias], steps=100)
    zeros = np.zeros(findings, np.float32)
    head = Head(
        inducing_points=np.zeros((0, len(centre)), np.float16),
        centre=centre,
        weight=(weight.detach().numpy() * scale[:, None]).astype(np.float32),
        bias=bias.detach().numpy(),
        noise_slope=zeros,
        noise_bias=zeros - 3,
        trust=zeros,
        thresholds=zeros + 0.5,
        masks=np.random.default_rng(seed).random((PASSES, len(centre))) >= DROPOUT,
        task=examples.task,
    )
    return Fit(head, np.full(examples.labels.shape, np.nan, np.float32))
