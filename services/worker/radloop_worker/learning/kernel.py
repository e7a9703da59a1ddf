"""How alike two images are. The head and the strategies share it."""

import torch
from torch import Tensor
from torch.nn import functional

# A Gaussian process with this kernel, a constant, and this much noise on each label.
LABEL_NOISE = 1.0
MOST_INDUCING_POINTS = 2048


def unit_vectors(vectors: Tensor) -> Tensor:
    """The head goes by these alone. A vector's length, which is how unusual the image is, matters to strategies."""
    return functional.normalize(vectors.float(), dim=1)


def similarity(a: Tensor, b: Tensor) -> Tensor:
    """(len(a), len(b)), from 0 to 1: a Gaussian of the distance, for vectors whose typical length is 1."""
    return (a @ b.T).mul_(2).sub_(_squared_lengths(a)[:, None]).sub_(_squared_lengths(b)).exp_()


def similarity_of_unit_vectors(a: Tensor, b: Tensor) -> Tensor:
    """The same in two passes, for vectors whose length is 1."""
    return torch.addmm(torch.tensor(-2.0), a, b.T, alpha=2).exp_()


def _squared_lengths(vectors: Tensor) -> Tensor:
    lengths: Tensor = torch.linalg.vector_norm(vectors, dim=1)
    return lengths.square()
