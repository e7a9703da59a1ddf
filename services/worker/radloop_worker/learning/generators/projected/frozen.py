"""Making a frozen EfficientNet quick to take gradients through. Its outputs stay the same."""

import itertools
from typing import Any

import torch
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval


def freeze(network: nn.Module) -> None:
    network.eval().requires_grad_(False)
    for parent in list(network.modules()):
        for (name, layer), (next_name, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, BatchNormAct2d):
                fused = fuse_conv_bn_eval(layer, norm)
                setattr(parent, name, _Depthwise(fused) if fused.groups > 1 else fused)
                setattr(parent, next_name, norm.act)


class _Depthwise(nn.Module):
    """On a CPU, PyTorch's own gradient of a depthwise convolution takes several times as long as all the rest."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.convolution = convolution

    def forward(self, features: Tensor) -> Tensor:
        layer = self.convolution
        result: Tensor = _ByFlippedKernel.apply(features, layer) if features.is_cpu else layer(features)
        return result


class _ByFlippedKernel(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, convolution: nn.Conv2d) -> Any:
        context.convolution = convolution
        context.shape = features.shape
        return convolution(features)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> Any:  # type: ignore[override,unused-ignore]
        layer = context.convolution
        if (stride := layer.stride[0]) > 1:
            spread = torch.empty(
                context.shape, dtype=slope.dtype, device=slope.device, memory_format=torch.channels_last
            )
            spread.zero_()[..., ::stride, ::stride] = slope
            slope = spread
        kernel = layer.weight.flip(2, 3).to(slope.dtype)
        return functional.conv2d(slope, kernel, padding=layer.padding, groups=layer.groups), None
