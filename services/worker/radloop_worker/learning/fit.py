"""Fitting the head. The objective has no randomness left in it, so L-BFGS converges in a few dozen steps."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from radloop_worker.learning.arrays import Floats, Ids, Labels, Vectors
from radloop_worker.learning.evaluation import Estimate, Evaluator
from radloop_worker.learning.head import DROPOUT, PASSES, Head
from radloop_worker.learning.targets import loss_targets

RIDGE = 2.0
_NOISE_RIDGE = 1.0
_NOISE_PRIOR = -1.0
_NOISE_DRAWS = 4
_FOLDS = 3
# The cross-validated AUC at which trust in a finding's uncertainty begins, and at which it is full.
_TRUST_RANGE = (0.7, 0.9)


def fit_head(
    vectors: Vectors, labels: Labels, patients: Ids, *, background: Vectors, multiclass: bool, seed: int
) -> Head:
    """`background` is unlabelled training images. They steady the standardisation when labels are few."""
    sample = np.concatenate([vectors[:5000], background]).astype(np.float32)
    mean, std = sample.mean(0), sample.std(0)
    scale = (1 / (np.where(std > 1e-6, std, np.inf) * math.sqrt(len(std)))).astype(np.float32)
    features = torch.from_numpy(vectors).float().sub_(torch.from_numpy(mean)).mul_(torch.from_numpy(scale))
    targets, weights = map(torch.from_numpy, loss_targets(labels, multiclass=multiclass))
    rng = np.random.default_rng(seed)

    weight, bias, noise_weight, noise_bias = _minimise(features, targets, weights, multiclass, rng)

    _, patient = np.unique(patients, return_inverse=True)
    fold = torch.from_numpy(rng.permutation(patient.max() + 1)[patient] % _FOLDS)
    held_out = torch.zeros_like(targets)
    for number in range(_FOLDS):
        out = fold == number
        held_out[out] = (
            features[out] @ _minimise(features[~out], targets[~out], weights[~out], multiclass, rng)[0]
        )
    return Head(
        mean=mean,
        scale=scale,
        weight=weight.numpy(),
        bias=bias.numpy(),
        noise_weight=noise_weight.numpy(),
        noise_bias=noise_bias.numpy(),
        masks=rng.random((PASSES, len(mean))) >= DROPOUT,
        trust=_trust(held_out.numpy(), labels, patients, seed),
        thresholds=np.clip((labels == 1).mean(0), 0.01, 0.5).astype(np.float32),
        multiclass=multiclass,
    )


def _minimise(
    features: Tensor, targets: Tensor, weights: Tensor, multiclass: bool, rng: np.random.Generator
) -> list[Tensor]:
    """The head's weight, bias, noise weight and noise bias."""
    (images, width), findings = features.shape, targets.shape[1]
    prevalence = ((targets * weights).sum(0) + 0.5) / (weights.sum(0) + 1)
    prior = prevalence.log() if multiclass else prevalence.logit()
    # Scaled by each label's variance, so that a rare finding is not shrunk more than a common one.
    ridge = RIDGE * prevalence * (1 - prevalence)
    draws = torch.from_numpy(rng.standard_normal((_NOISE_DRAWS // 2 + 1, images, findings), np.float32))
    dropout_draws, noise_draws = torch.stack([draws[0], -draws[0]]), torch.cat([draws[1:], -draws[1:]])
    squares = features.square()
    both = torch.zeros(width, 2 * findings, requires_grad=True)
    shifts = torch.zeros(2 * findings, requires_grad=True)
    units = torch.cat([ridge.rsqrt(), torch.ones(findings)])  # makes the problem better conditioned

    def parameters() -> list[Tensor]:
        weight, noise_weight = (both * units).split(findings, 1)
        return [weight, prior + shifts[:findings], noise_weight, _NOISE_PRIOR + shifts[findings:]]

    def loss() -> Tensor:
        weight, bias, noise_weight, noise_bias = parameters()
        logits, noise = (features @ (both * units) + torch.cat([bias, noise_bias])).split(findings, 1)
        # Dropout before a linear layer is, very nearly, Gaussian noise on its output (Wang and Manning, 2013).
        spread = (squares @ weight.square() * DROPOUT / (1 - DROPOUT) + 1e-8).sqrt()
        sampled = (logits + spread * dropout_draws)[:, None] + functional.softplus(noise) * noise_draws
        # Kendall and Gal's Eq. 12: probabilities are averaged over the noise before the logarithm.
        if multiclass:
            likelihood = targets * _log_mean(sampled.log_softmax(-1))
        else:
            yes, no = _log_mean(functional.logsigmoid(sampled)), _log_mean(functional.logsigmoid(-sampled))
            likelihood = targets * yes + (1 - targets) * no
        penalty = (
            (ridge * weight.square()).sum()
            + _NOISE_RIDGE * noise_weight.square().sum()
            + shifts.square().sum()
        )
        return -(weights * likelihood.mean(0)).sum() + penalty / 2

    optimiser = torch.optim.LBFGS(
        [both, shifts], max_iter=40, history_size=10, line_search_fn="strong_wolfe", tolerance_change=1e-4
    )

    def step() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    optimiser.step(step)
    return [parameter.detach().contiguous() for parameter in parameters()]


def _log_mean(log_probabilities: Tensor) -> Tensor:
    return log_probabilities.logsumexp(1) - math.log(log_probabilities.shape[1])


def _trust(held_out: Floats, labels: Labels, patients: Ids, seed: int) -> Floats:
    aucs = Evaluator(labels, patients, seed=seed, resamples=100).aucs(held_out)
    supported = [Estimate.of(aucs[j]).low if j in aucs else 0 for j in range(labels.shape[1])]
    return np.interp(supported, _TRUST_RANGE, (0, 1)).astype(np.float32)
