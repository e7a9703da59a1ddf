import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    pixels: int
    # The generator's channels at 128 pixels, and the projection's at its finest stride.
    width: int
    projected_width: int
    batch: int
    # Budgets, in images shown to the discriminators.
    warm_up_images: int
    first_images: int
    cycle_images: int
    # Measurements in each cycle, and the generated images in each.
    checks: int
    measured: int
    cycles: int = 4
    # A cycle generates this many, and keeps a tenth.
    generated: int = 1000
    vae_epochs: int = 25
    rate: float = 2e-4
    # Of the paper's. A short run has no time to learn through all of it.
    augmentation: float = 1.0
    # How firmly each image is held to the film that its latent sketches.
    anchor_weight: float = 5.0
    # The cycles stop once a distance is this much above the best one. Less than that is noise.
    worse_by: float = 0.15
    # Centre-cropped and mirrored, with no pixel discriminator.
    as_published: bool = False


PRESETS = {
    "smoke": Preset(
        pixels=64,
        width=4,
        projected_width=4,
        batch=4,
        warm_up_images=8,
        first_images=8,
        cycle_images=4,
        checks=1,
        measured=8,
        cycles=1,
        generated=40,
        vae_epochs=1,
    ),
    "demo": Preset(
        pixels=64,
        width=4,
        projected_width=4,
        batch=8,
        warm_up_images=1600,
        first_images=64,
        cycle_images=16,
        checks=1,
        measured=16,
        cycles=1,
        generated=80,
        vae_epochs=4,
        augmentation=0.4,
    ),
    "cpu": Preset(
        pixels=64,
        width=6,
        projected_width=16,
        batch=8,
        warm_up_images=4000,
        first_images=14_000,
        cycle_images=2000,
        checks=2,
        measured=100,
        rate=1e-3,
        augmentation=0.4,
    ),
    "gpu": Preset(
        pixels=256,
        width=64,
        projected_width=64,
        batch=32,
        warm_up_images=20_000,
        first_images=400_000,
        cycle_images=100_000,
        checks=10,
        measured=1000,
        anchor_weight=1.0,
    ),
    "paper": Preset(
        pixels=256,
        width=64,
        projected_width=64,
        batch=64,
        warm_up_images=0,
        first_images=200_000,
        cycle_images=200_000,
        checks=10,
        measured=1000,
        anchor_weight=0.0,
        worse_by=math.inf,
        as_published=True,
    ),
}
