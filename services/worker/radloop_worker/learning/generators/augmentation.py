"""Differentiable augmentation of what a discriminator sees (Zhao et al., 2020). It never mirrors."""

import torch
from torch import Tensor
from torch.nn import functional

_SHIFT = 0.125
_CUTOUT = 0.2


def augment(images: Tensor, strength: float = 1.0, *, cutout: bool = True) -> Tensor:
    """Brightness, contrast, a shift by whole pixels, and a square cut out."""
    count = len(images)
    side = images.shape[-1]
    brightness, contrast = strength * (torch.rand(2, count, 1, 1, 1, device=images.device) - 0.5)
    mean = images.mean((1, 2, 3), keepdim=True)
    images = (images - mean) * (1 + contrast) + mean + brightness
    margin = round(strength * _SHIFT * side)
    padded = functional.pad(images, (margin,) * 4)
    places = torch.arange(side, device=images.device)
    rows, columns = places + torch.randint(2 * margin + 1, (2, count, 1, 1), device=images.device)
    images = padded.take_along_dim(rows[..., None], 2).take_along_dim(columns[:, :, None], 3)
    if not cutout:
        return images
    centres = torch.randint(side, (2, count, 1), device=images.device)
    rows, columns = (places - centres).abs() < _CUTOUT * side / 2
    return images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0)
