"""How near a set of generated images is to a set of real ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.linalg import qr
from scipy.spatial.distance import cdist
from torch import Tensor

from radloop_worker.learning.arrays import Floats, Grey
from radloop_worker.learning.backbone import DINOV2, Backbone, square

# torchvision's ImageNet weights. Figures from the original TensorFlow weights are not comparable.
INCEPTION = "inception_v3.tv_in1k"
LEAST_REFERENCES = 5
_NEIGHBOUR = 3


@dataclass(frozen=True)
class Distances:
    fid: float
    kid: float
    # The Fréchet distance again, on features that owe nothing to ImageNet's labels.
    dinov2: float
    precision: float
    recall: float


def frechet_distance(ours: Floats, theirs: Floats) -> float:
    """Between Gaussians fitted to each. The trace of the root of the covariances' product is a sum of singular
    values, which needs no matrix root, and is exact with fewer images than features."""
    a, b = (
        qr((each - each.mean(0, np.float64)) / (len(each) - 1) ** 0.5, mode="economic")[1]
        for each in (ours, theirs)
    )
    apart = np.square(ours.mean(0, np.float64) - theirs.mean(0, np.float64)).sum()
    return max(
        float(apart + np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc")), 0.0
    )


def kernel_distance(ours: Floats, theirs: Floats) -> float:
    """KID (Bińkowski et al., 2018). Unlike FID it is unbiased, so it serves for small sets; it can be negative."""

    def mean_kernel(a: Floats, b: Floats, *, same: bool) -> float:
        kernel = (a.astype(np.float64) @ b.T / a.shape[1] + 1) ** 3
        return float((kernel.sum() - same * kernel.trace()) / (kernel.size - same * len(a)))

    within = mean_kernel(ours, ours, same=True) + mean_kernel(theirs, theirs, same=True)
    return within - 2 * mean_kernel(ours, theirs, same=False)


def share_covered(points: Floats, by: Floats) -> float:
    """The share of `points` nearer to one of `by` than that one's third neighbour is (Kynkäänniemi et al., 2019)."""
    radius = np.sort(cdist(by, by), 1)[:, min(_NEIGHBOUR, len(by) - 1)]
    return float((cdist(points, by) <= radius).any(1).mean())


class FidMetrics:
    """Measures against one fixed set of real images. Both sides are first brought to `side` pixels.

    `rough` shrinks the networks' input, for tests; its figures mean little.
    """

    def __init__(
        self, reference: Sequence[Grey], side: int, device: torch.device, *, rough: bool = False
    ) -> None:
        self.reference = reference
        self.side = side
        self.rough = rough
        with torch.random.fork_rng([]):  # building a network draws numbers, and training must not notice
            self._inception = Backbone(INCEPTION, 75 if rough else 299).to(
                device, memory_format=torch.channels_last
            )  # type: ignore[call-overload]
            self._dinov2 = Backbone(DINOV2, 56 if rough else 224).to(device)

    def fid_and_kid(self, images: Sequence[Grey]) -> tuple[float, float]:
        """FID and KID alone."""
        ours = self._features(self._inception, images)
        theirs = self._reference_features[0]
        return frechet_distance(ours, theirs), kernel_distance(ours, theirs)

    def measure(self, images: Sequence[Grey]) -> Distances:
        ours = self._features(self._inception, images)
        (theirs, their_dinov2) = self._reference_features
        return Distances(
            fid=frechet_distance(ours, theirs),
            kid=kernel_distance(ours, theirs),
            dinov2=frechet_distance(self._features(self._dinov2, images), their_dinov2),
            precision=share_covered(ours, theirs),
            recall=share_covered(theirs, ours),
        )

    @cached_property
    def _reference_features(self) -> tuple[Floats, Floats]:
        return self._features(self._inception, self.reference), self._features(self._dinov2, self.reference)

    @torch.no_grad()
    def _features(self, backbone: Backbone, images: Sequence[Grey]) -> Floats:
        parts: list[Tensor] = []
        for at in range(0, len(images), backbone.batch_size):
            batch = backbone.batch(
                [square(image, self.side) for image in images[at : at + backbone.batch_size]]
            )
            with backbone.autocast():
                parts.append(backbone.network(backbone.normalised(batch)).float())
        return torch.cat(parts).cpu().numpy()
