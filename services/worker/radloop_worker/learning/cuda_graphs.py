"""A training step as one CUDA graph. Launching its thousands of kernels one by one would leave the GPU idle."""

from collections.abc import Callable

import torch
from torch import Tensor

Losses = dict[str, Tensor]
# Real steps, in which cuDNN picks its kernels and the optimizers make their state.
_EAGER_STEPS = 2


class GraphedStep:
    """The function is recorded once. Whatever differs between calls must be in its tensors, which keep their shapes,
    and it must never read a value back from the GPU. It may draw random numbers there."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._calls = 0
        self._inputs: list[Tensor] = []
        self._losses: Losses = {}

    def __call__(self, function: Callable[..., Losses], *inputs: Tensor) -> Losses:
        if self._device.type != "cuda":
            return function(*(each.to(self._device) for each in inputs))
        if not self._calls:
            self._inputs = [torch.empty(each.shape, dtype=each.dtype, device=self._device) for each in inputs]
            self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call,unused-ignore]
        for place, each in zip(self._inputs, inputs, strict=True):
            place.copy_(each.contiguous().pin_memory(), non_blocking=True)
        self._calls += 1
        if self._calls <= _EAGER_STEPS:
            # On the stream that will be recorded, since autograd and cuBLAS remember theirs.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._run(function)
            self._stream.synchronize()
            return self._losses
        if self._calls == _EAGER_STEPS + 1:
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._run(function)
        self._graph.replay()
        return self._losses

    def _run(self, function: Callable[..., Losses]) -> None:
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            self._losses = {name: loss.detach() for name, loss in function(*self._inputs).items()}
