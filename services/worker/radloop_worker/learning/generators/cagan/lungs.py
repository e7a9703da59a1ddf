"""Where the lungs are: a U-Net, rough masks for when nobody has supplied any, and a short code for their shape."""

import cv2
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from radloop_worker.learning.arrays import Grey
from radloop_worker.learning.generators.pixels import resized

CODE = 256


def _layer(before: int, after: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU())


class LungNet(nn.Module):
    """Four layers down and four up, around a dense layer that sees the whole film. Gives logits."""

    def __init__(self, width: int, pixels: int) -> None:
        super().__init__()
        self.pixels = pixels
        self.down = nn.ModuleList([_layer(1, width), *(_layer(width, width, 2) for _ in range(3))])
        self.middle = nn.Sequential(
            nn.AdaptiveAvgPool2d(4),
            nn.Flatten(),
            nn.Linear(16 * width, CODE),
            nn.ReLU(),
            nn.Linear(CODE, 16 * width),
            nn.Unflatten(1, (width, 4, 4)),
        )
        self.up = nn.ModuleList(_layer(2 * width, width) for _ in range(4))
        self.out = nn.Conv2d(width, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        features = functional.instance_norm(resized(images, self.pixels))
        skips = []
        for layer in self.down:
            skips.append(features := layer(features))
        features = self.middle(features)
        for layer, skip in zip(self.up, reversed(skips), strict=True):
            features = layer(torch.cat([resized(features, skip.shape), skip], 1))
        logits: Tensor = self.out(features).float()
        return logits


class ShapeAutoencoder(nn.Module):
    """Its code is the generator's z."""

    PIXELS = 32

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            *(_layer(before, after, 2) for before, after in ((1, 16), (16, 32), (32, 32))),
            nn.Flatten(),
            nn.Linear(32 * 16, CODE),
            nn.BatchNorm1d(CODE, affine=False),
        )
        self.decoder = nn.Sequential(
            nn.Linear(CODE, 32 * 16),
            nn.ReLU(),
            nn.Unflatten(1, (32, 4, 4)),
            nn.ConvTranspose2d(32, 32, 4, 2, 1),
            nn.ReLU(),
            nn.ConvTranspose2d(32, 16, 4, 2, 1),
            nn.ReLU(),
            nn.ConvTranspose2d(16, 1, 4, 2, 1),
        )

    def code(self, masks: Tensor) -> Tensor:
        code: Tensor = self.encoder(resized(masks, self.PIXELS))
        return code

    def forward(self, masks: Tensor) -> Tensor:
        logits: Tensor = self.decoder(self.code(masks)).float()
        return logits


def dice(masks: Tensor, others: Tensor) -> Tensor:
    """For each pair, of masks from 0 to 1."""
    return (2 * (masks * others).sum((1, 2, 3)) + 1e-6) / ((masks + others).sum((1, 2, 3)) + 1e-6)


def mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    masks = resized(masks, logits.shape)
    return (
        functional.binary_cross_entropy_with_logits(logits, masks) + 1 - dice(logits.sigmoid(), masks).mean()
    )


def rough_mask(image: Grey) -> Grey:
    """The two largest dark areas that the body encloses. 255 inside."""
    side = len(image)
    smooth = cv2.GaussianBlur(image, (0, 0), side / 64)
    middle = smooth[side // 5 : -side // 5, side // 5 : -side // 5]
    dark = smooth <= cv2.threshold(middle, 0, 255, cv2.THRESH_OTSU)[0]
    areas, count = ndimage.label(ndimage.binary_opening(dark, iterations=max(side // 40, 1), border_value=1))
    sizes = np.bincount(areas.ravel(), minlength=count + 1)
    sizes[0] = sizes[areas[:, [0, -1]]] = 0  # air beside the patient
    lungs = [area for area in np.argsort(-sizes)[:2] if sizes[area]]
    return np.asarray(255 * ndimage.binary_fill_holes(np.isin(areas, lungs)), np.uint8)
