"""A backbone with its frozen projection: images in, vectors out."""

from collections.abc import Sequence
from dataclasses import dataclass

from radloop_worker.learning.arrays import Grey, Vectors
from radloop_worker.learning.backbone import Backbone
from radloop_worker.learning.projection import Projection


@dataclass(frozen=True)
class Encoder:
    backbone: Backbone
    projection: Projection

    def embed(self, images: Sequence[Grey]) -> Vectors:
        return self.projection.project(self.backbone.cells(images))
