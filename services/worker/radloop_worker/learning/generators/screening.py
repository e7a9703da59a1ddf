"""What a generated image must pass before it is ranked: faulty images are the most "uncertain" of all."""

from collections.abc import Sequence
from enum import StrEnum

import cv2
import numpy as np
import torch
from torch import Tensor

from radloop_worker.learning.arrays import Floats, Grey
from radloop_worker.learning.backbone import square

_COPY_SIDE = 64
_FURTHEST_SHIFT = 10
_SHORTLIST = 24
# Different films of one kind correlate at up to about 0.6 in their fine detail, and shifted copies at 0.85 or more.
COPY_CORRELATION = 0.82
_MOST_REFERENCES = 300
# How far beyond the real images' own range a measure may lie, as a share of that range.
_MARGIN = 0.5


class Fault(StrEnum):
    ARTEFACT = "artefact"
    NEAR_COPY = "near_copy"
    FAILED_TRANSFER = "failed_transfer"


class Screen:
    """`side` is the finest detail that the generator can be asked for."""

    def __init__(self, real: Sequence[Grey], side: int) -> None:
        self._side = min(side, 128)
        self._details = torch.stack([_detail(image) for image in real])
        self._spectra = _spectra(self._details)
        sample = real[:_MOST_REFERENCES]
        self._layouts = np.stack([_layout(image) for image in sample])
        likeness = np.sort(self._layouts @ self._layouts.T, 1)[:, -min(2, len(sample))]  # the best is itself
        low, high = np.quantile([self._measures(image) for image in sample], [0.01, 0.99], axis=0)
        slack = _MARGIN * (high - low) + 0.05
        self._low = low - slack
        self._high = high + slack
        self._least_likeness = np.quantile(likeness, 0.01) - 0.2

    def faults(self, image: Grey) -> list[Fault]:
        found = {
            Fault.ARTEFACT: self._is_odd(image),
            Fault.NEAR_COPY: self.copy_score(image) > COPY_CORRELATION,
        }
        return [fault for fault, applies in found.items() if applies]

    def copy_score(self, image: Grey) -> float:
        """The best correlation of its fine detail with a real image's, over shifts of up to a sixth of the side."""
        detail = _detail(image)
        # A shift leaves the size of each frequency alone, so those find the few that are worth sliding.
        likeliest = (
            (self._spectra @ _spectra(detail[None])[0]).topk(min(_SHORTLIST, len(self._spectra))).indices
        )
        others = self._details[likeliest]
        whole = torch.ones_like(detail)
        energy = _slide(others.square(), whole) * _slide(whole, detail.square())
        return float(
            (_slide(others[None], _by_half_pixels(detail)[:, None]) / energy.clamp_min(1e-6).sqrt()).max()
        )

    def _is_odd(self, image: Grey) -> bool:
        measures = self._measures(image)
        unlike_any = (self._layouts @ _layout(image)).max() < self._least_likeness
        return bool(unlike_any or (measures < self._low).any() or (measures > self._high).any())

    def _measures(self, image: Grey) -> Floats:
        """Brightness; each octave's energy, for blank, blurred and noisy images; and a grid's peak."""
        pixels = square(image, self._side).astype(np.float32) / 255
        window = np.hanning(self._side)
        power = np.abs(np.fft.fft2((pixels - pixels.mean()) * window * window[:, None])) ** 2 + 1e-6
        frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(self._side)] * 2))
        octaves = [
            power[(frequency > top / 2) & (frequency <= top)].mean() for top in (1 / 16, 1 / 8, 1 / 4, 1 / 2)
        ]
        fine = power[frequency > 1 / 5]
        return np.array([4 * pixels.mean(), *np.log10([*octaves, fine.max() / np.median(fine)])], np.float32)


def _layout(image: Grey) -> Floats:
    coarse = square(image, 12).astype(np.float32).ravel()
    centred: Floats = (coarse - coarse.mean()) / (np.linalg.norm(coarse - coarse.mean()) + 1e-6)
    return centred


def _detail(image: Grey) -> Tensor:
    """Band-passed, and divided by the local contrast. That undoes any change of gamma or window."""
    pixels = square(image, _COPY_SIDE).astype(np.float32)
    band = cv2.GaussianBlur(pixels, (0, 0), 0.8) - cv2.GaussianBlur(pixels, (0, 0), 1.6)
    band /= np.sqrt(cv2.GaussianBlur(band**2, (0, 0), 2)) + 0.3
    return torch.from_numpy(band)


def _spectra(details: Tensor) -> Tensor:
    window = torch.hann_window(_COPY_SIDE).sqrt()
    sizes: Tensor = torch.fft.rfft2(details * window * window[:, None]).abs()
    rough = (sizes - torch.nn.functional.avg_pool2d(sizes, 5, 1, 2, count_include_pad=False)).flatten(1)
    return torch.nn.functional.normalize(rough, dim=1)


def _by_half_pixels(detail: Tensor) -> Tensor:
    """As it is, and moved across, down and both: half a pixel is enough to hide a copy."""
    rows = torch.fft.fftfreq(_COPY_SIDE)[:, None]
    columns = torch.fft.rfftfreq(_COPY_SIDE)
    phases = torch.stack([down * rows + across * columns for down in (0, 0.5) for across in (0, 0.5)])
    moved: Tensor = torch.fft.irfft2(torch.fft.rfft2(detail) * torch.exp(-2j * torch.pi * phases))
    return moved


def _slide(images: Tensor, over: Tensor) -> Tensor:
    """The sum of their products at each shift, without wrapping round."""
    size = (_COPY_SIDE + 16,) * 2
    reach = _FURTHEST_SHIFT
    sums: Tensor = torch.fft.irfft2(torch.fft.rfft2(images, size) * torch.fft.rfft2(over, size).conj(), size)
    return sums.roll((reach, reach), (-2, -1))[..., : 2 * reach + 1, : 2 * reach + 1]
