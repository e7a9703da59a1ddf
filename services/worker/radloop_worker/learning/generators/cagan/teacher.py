"""A frozen classifier that tells the generator what a finding looks like.

A critic's own class head is satisfied by changes that nobody can see. Features learned on photographs are much
harder to please that way, the more so through a smooth change and a random shift. It never judges the result.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from radloop_worker.learning.arrays import Floats
from radloop_worker.learning.backbone import GRID, PAPER_NETWORKS, Backbone
from radloop_worker.learning.generators.pixels import Squares, to_tensor

# For each feature. So strong that the direction stays near the plain difference between the classes' means.
_RIDGE = 1.0


class Teacher(nn.Module):
    def __init__(self, images: Squares, answers: Floats, device: torch.device) -> None:
        super().__init__()
        self.backbone = Backbone(PAPER_NETWORKS["resnet18"], images.shape[1]).requires_grad_(False).to(device)
        self.backbone.stages = [2, 3]
        with torch.no_grad():
            parts = np.array_split(np.arange(len(images)), len(images) // 32 + 1)
            features = torch.cat([self._features(to_tensor(images[rows], device)) for rows in parts])
        self._mean = features.mean(0)
        self._scale = 1 / (features.std(0) + 0.1 * features.std(0).mean())
        features = (features - self._mean) * self._scale
        self._weight = features.new_zeros(features.shape[1], answers.shape[1])
        # (findings, 2): the score of a plain case without each finding, and with it.
        self._aims = features.new_zeros(answers.shape[1], 2)
        products = features @ features.T
        ridge = _RIDGE * features.shape[1]
        for finding, column in enumerate(answers.T):
            if not ((column > 0).any() and (column < 0).any()):
                continue
            known = np.flatnonzero(column)
            values = torch.from_numpy(column[known] - column[known].mean()).to(device)
            inverse = torch.linalg.inv(
                products[known][:, known] + ridge * torch.eye(len(values), device=device)
            )
            weight = features[known].T @ (inverse @ values)
            scores = features[known] @ weight
            self._weight[:, finding] = weight / scores.std()
            for present, share in ((0, 0.1), (1, 0.9)):
                cases = np.flatnonzero((column[known] > 0) == present)
                self._aims[finding, present] = (scores[cases] / scores.std()).quantile(share)

    def forward(self, images: Tensor, findings: Tensor, present: Tensor) -> Tensor:
        """How far short each image falls of a plain case of its target. Going further earns nothing."""
        scores = ((self._features(images) - self._mean) * self._scale * self._weight.T[findings]).sum(1)
        short = (self._aims[findings, present] - scores) * (2 * present - 1)
        return functional.smooth_l1_loss(short.relu(), torch.zeros_like(short))

    def _features(self, images: Tensor) -> Tensor:
        with self.backbone.autocast():
            maps = self.backbone.maps((images + 1) * 127.5)
        return torch.cat([functional.adaptive_avg_pool2d(each.float(), GRID).flatten(1) for each in maps], 1)
