"""Four discriminators on random projections of a frozen EfficientNet's features, and one on the pixels."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from radloop_worker.learning.backbone import Backbone
from radloop_worker.learning.generators.projected.frozen import freeze
from radloop_worker.learning.generators.projected.presets import Preset

NETWORK = "efficientnet_b0.ra_in1k"
STRIDES = (4, 8, 16, 32)


class Projector(nn.Module):
    """Never trained. Mixing channels, then scales, keeps a discriminator from attending to a few features only."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.backbone = Backbone(NETWORK, preset.pixels)
        freeze(self.backbone.network)
        stages = self.backbone.network.feature_info
        self.backbone.stages = [at for at, stage in enumerate(stages) if stage["reduction"] in STRIDES]
        self.widths = [preset.projected_width * 2**at for at in range(len(STRIDES))]
        self.across_channels = nn.ModuleList(
            nn.Conv2d(stages[at]["num_chs"], width, 1, bias=False)
            for at, width in zip(self.backbone.stages, self.widths, strict=True)
        )
        self.across_scales = nn.ModuleList(
            nn.Conv2d(deep, shallow, 1, bias=False) for shallow, deep in itertools.pairwise(self.widths)
        )
        for weight in (*self.across_channels.parameters(), *self.across_scales.parameters()):
            nn.init.kaiming_normal_(weight, nonlinearity="linear")
        self.requires_grad_(False).eval()

    def forward(self, images: Tensor) -> list[Tensor]:
        """Finest first."""
        maps = self.backbone.maps((images + 1) * 127.5)
        mixed = [mix(each) for mix, each in zip(self.across_channels, maps, strict=True)]
        for at in reversed(range(len(self.across_scales))):
            deeper = self.across_scales[at](mixed[at + 1])
            mixed[at] = mixed[at] + functional.interpolate(deeper, scale_factor=2, mode="bilinear")
        return mixed


def _discriminator(channels: int, side: int, width: int, widest: int) -> nn.Module:
    """Down to a map of logits, four a side. With normalisation, the generator learns to blind it with a white blob."""
    layers: list[nn.Module] = []
    while side > 4 or not layers:
        shape = (4, 2, 1) if side > 4 else (3, 1, 1)
        layers += [spectral_norm(nn.Conv2d(channels, width, *shape)), nn.LeakyReLU(0.2)]
        channels = width
        width = min(2 * width, widest)
        side = side // 2
    return nn.Sequential(*layers, spectral_norm(nn.Conv2d(channels, 1, 3, 1, 1)))


class Discriminators(nn.Module):
    def __init__(self, preset: Preset) -> None:
        super().__init__()
        width = preset.projected_width
        self.each = nn.ModuleList(
            _discriminator(width * 2**at, preset.pixels // stride, width * 2 ** min(at + 1, 3), 8 * width)
            for at, stride in enumerate(STRIDES)
        )
        if not preset.as_published:  # from 100 films, the projected ones alone teach textures and no anatomy
            self.each.append(_discriminator(1, preset.pixels, width, 8 * width))

    def forward(self, views: list[Tensor]) -> list[Tensor]:
        """`views` are the projector's maps, and then the images."""
        return [discriminator(view).float() for discriminator, view in zip(self.each, views, strict=False)]


def hinge_loss(real: Tensor, fake: Tensor) -> Tensor:
    return torch.relu(1 - real).mean() + torch.relu(1 + fake).mean()
