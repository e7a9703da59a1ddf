"""What projects of each modality can do. `workflows/modalities` handles their files."""

from dataclasses import dataclass
from enum import StrEnum


class Modality(StrEnum):
    RADIOGRAPH = "radiograph"
    CT = "ct"


@dataclass(frozen=True)
class Traits:
    # An image is a stack of slices: readers scroll it, and `finetune` trains the 3D ensemble.
    volumetric: bool
    has_boxes: bool
    has_generators: bool


TRAITS = {
    Modality.RADIOGRAPH: Traits(volumetric=False, has_boxes=True, has_generators=True),
    Modality.CT: Traits(volumetric=True, has_boxes=False, has_generators=False),
}
