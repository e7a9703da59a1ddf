"""The whole model as one ONNX graph, for use without radloop."""

import copy
import logging
import warnings

import torch
from torch import Tensor, nn

from radloop_worker.learning.encoder import Encoder
from radloop_worker.learning.head import Head
from radloop_worker.learning.volumes.networks import Ensemble
from radloop_worker.learning.volumes.vote import Vote


class _Model(nn.Module):
    def __init__(self, stages: list[nn.Module], head: Head | Vote) -> None:
        super().__init__()
        self.stages = nn.Sequential(*(copy.deepcopy(each).cpu() for each in stages))
        self.head = head

    def forward(self, image: Tensor) -> Tensor:
        return self.head.probabilities(self.stages(image))


class _OverSlabs(nn.Module):
    def forward(self, cells: Tensor) -> Tensor:
        return cells.amax(0, keepdim=True)


def to_onnx(
    encoder: Encoder | Ensemble, head: Head | Vote, about: dict[str, str], *, of_slabs: bool = False
) -> bytes:
    """`image` is float32 (batch, 1, ...), from 0 to 255; `probabilities` is (batch, findings).

    With `of_slabs` the batch is one volume's, and has one row of probabilities.
    """
    stages: list[nn.Module]
    if isinstance(encoder, Ensemble):
        stages = [encoder]
        shape = [encoder.layout.sides[0]] * 3
    else:
        stages = [encoder.backbone, *[_OverSlabs()] * of_slabs, encoder.projection]
        shape = [encoder.backbone.pixels] * 2
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Model(stages, head).eval(),
            (torch.zeros(2, 1, *shape),),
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
