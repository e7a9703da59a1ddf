"""The whole model as one ONNX graph, for use without radloop."""

import copy
import logging
import warnings

import torch
from torch import Tensor, nn

from radloop_worker.learning.encoder import Encoder
from radloop_worker.learning.head import Head


class _Model(nn.Module):
    def __init__(self, encoder: Encoder, head: Head) -> None:
        super().__init__()
        self.backbone, self.projection = copy.deepcopy(encoder.backbone).cpu(), encoder.projection
        self.head = head

    def forward(self, image: Tensor) -> Tensor:
        return self.head.probabilities(self.projection(self.backbone(image)))


def to_onnx(encoder: Encoder, head: Head, about: dict[str, str]) -> bytes:
    """`image` is float32 (batch, 1, pixels, pixels), from 0 to 255; `probabilities` is (batch, findings)."""
    side = encoder.backbone.pixels
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Model(encoder, head).eval(),
            (torch.zeros(2, 1, side, side),),
            input_names=["image"],
            output_names=["probabilities"],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # stack traces, with this machine's paths
        del node.metadata_props[:]
    for key, value in about.items():
        model.metadata_props.add(key=key, value=value)
    return bytes(model.SerializeToString())
