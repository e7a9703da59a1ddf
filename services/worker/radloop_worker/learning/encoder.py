"""A backbone with its frozen projection: images in, vectors out."""

from dataclasses import dataclass

from radloop_worker.learning.backbone import Backbone
from radloop_worker.learning.projection import Projection


@dataclass(frozen=True)
class Encoder:
    backbone: Backbone
    projection: Projection
