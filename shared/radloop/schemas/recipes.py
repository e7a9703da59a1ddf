"""What a cycle can do. It needs no pydantic, so that the command line can list them at once."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Literal


class Recipe(StrEnum):
    RANK = "rank"
    FINETUNE = "finetune"
    CAGAN = "cagan"
    PROJECTED_GAN = "projected-gan"


@dataclass(frozen=True)
class GeneratorKind:
    title: str
    # Each image is a changed copy of one real image, and shows whatever that one does.
    edits_its_source: bool


GENERATORS = {
    Recipe.CAGAN: GeneratorKind("Class-aware GAN, for frontal chests", edits_its_source=True),
    Recipe.PROJECTED_GAN: GeneratorKind("ProjectedGAN, for any small set", edits_its_source=False),
}
if TYPE_CHECKING:
    GeneratorRecipe = str
else:
    GeneratorRecipe = Literal[tuple(recipe.value for recipe in GENERATORS)]
