"""Gaussian-process regression on the labels, with every patient's held-out prediction in closed form."""

import numpy as np
import torch
from torch import Tensor

from radloop_worker.learning.arrays import Ids
from radloop_worker.learning.kernel import LABEL_NOISE, similarity


def regress(
    vectors: Tensor, inducing_points: Tensor, targets: Tensor, weights: Tensor, patients: Ids
) -> tuple[Tensor, Tensor]:
    """For centred `targets`: weights on the similarities to the inducing points, and each image's value as
    predicted without its patient. Exact when every image is an inducing point, and Nyström's method otherwise."""
    size = len(inducing_points)
    root = torch.linalg.cholesky(
        similarity(inducing_points, inducing_points).double() + 1e-3 * torch.eye(size)
    ).float()
    features = torch.ones(len(vectors), size + 1)  # the last one is the constant
    for rows in torch.arange(len(vectors)).split(8192):
        features[rows, :size] = _solve(root, similarity(inducing_points, vectors[rows])).T
    solution = torch.zeros(size + 1, targets.shape[1])
    leave_one_out = torch.zeros_like(targets)
    # Findings that were read on the same images share one factorisation.
    patterns, pattern_of = np.unique(weights.numpy().T, axis=0, return_inverse=True)
    for number, pattern in enumerate(torch.from_numpy(patterns)):
        columns = torch.from_numpy(pattern_of.ravel() == number)
        precision = features.T @ (features * pattern[:, None]) + LABEL_NOISE * torch.eye(size + 1)
        factor = torch.linalg.cholesky(precision.double()).float()
        solution[:, columns] = torch.cholesky_solve(
            features.T @ (pattern[:, None] * targets[:, columns]), factor
        )
        fitted = features @ solution[:, columns]
        leave_one_out[:, columns] = _without_own_patient(
            _solve(factor, features.T).T, pattern, fitted, targets[:, columns], patients
        )
    return torch.linalg.solve_triangular(root.T, solution[:size], upper=True), leave_one_out - solution[size]


def _solve(lower: Tensor, right: Tensor) -> Tensor:
    solved: Tensor = torch.linalg.solve_triangular(lower, right, upper=False)
    return solved


def _without_own_patient(
    whitened: Tensor, weights: Tensor, fitted: Tensor, targets: Tensor, patients: Ids
) -> Tensor:
    """The block form of the leave-one-out identity, for all patients with the same number of images at once."""
    order = np.argsort(patients, kind="stable")
    _, starts, sizes = np.unique(patients[order], return_index=True, return_counts=True)
    leave_one_out = fitted.clone()
    for size in np.unique(sizes):
        rows = torch.from_numpy(order[starts[sizes == size][:, None] + np.arange(size)])
        leverage = (whitened[rows] @ whitened[rows].mT) * weights[rows][:, None, :]
        leave_one_out[rows] -= leverage @ torch.linalg.solve(
            torch.eye(int(size)) - leverage, (targets - fitted)[rows]
        )
    return leave_one_out
