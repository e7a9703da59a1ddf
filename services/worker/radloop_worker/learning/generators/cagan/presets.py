from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Preset:
    # The side that the critic and the losses see, and the side that the generator works at.
    pixels: int
    generator_pixels: int
    # Channels in each network's first layer.
    width: int
    critic_width: int
    lung_width: int
    lung_pixels: int
    batch: int
    lung_steps: int
    shape_steps: int
    warm_up_steps: int
    steps: int
    # A round, for each class on average: images generated, and the most informative that are kept.
    generated: int
    kept: int
    # Images in the measurement of its quality.
    measured: int
    rate: float = 6e-4
    betas: tuple[float, float] = (0.5, 0.999)
    adversarial_weight: float = 0.1
    class_weight: float = 0.1
    content_weight: float = 1.0
    vgg_weight: float = 0.0
    teacher_weight: float = 3.0
    # The paper's generator redraws the film, and its critic ignores the class; both only blur within a day's
    # training on a CPU. Otherwise it predicts a change to the deformed film, which keeps every fine detail.
    as_published: bool = False


_CPU = Preset(
    pixels=128,
    generator_pixels=64,
    width=32,
    critic_width=16,
    lung_width=32,
    lung_pixels=64,
    batch=16,
    lung_steps=300,
    shape_steps=200,
    warm_up_steps=20,
    steps=600,
    generated=100,
    kept=60,
    measured=100,
)
_GPU = replace(
    _CPU,
    pixels=256,
    generator_pixels=128,
    width=64,
    critic_width=32,
    lung_width=64,
    lung_pixels=128,
    batch=32,
    lung_steps=3000,
    shape_steps=2000,
    warm_up_steps=200,
    steps=20_000,
    generated=250,
    kept=150,
    measured=1000,
    rate=2e-4,
    vgg_weight=0.05,
)
PRESETS = {
    "smoke": replace(
        _CPU,
        pixels=64,
        generator_pixels=32,
        width=8,
        critic_width=4,
        lung_width=8,
        lung_pixels=32,
        batch=4,
        lung_steps=4,
        shape_steps=2,
        warm_up_steps=2,
        steps=6,
        generated=6,
        kept=4,
        measured=8,
    ),
    "demo": replace(
        _CPU,
        pixels=64,
        width=16,
        lung_width=16,
        batch=8,
        lung_steps=150,
        shape_steps=80,
        steps=200,
        generated=16,
        kept=8,
        measured=24,
    ),
    "cpu": _CPU,
    "gpu": _GPU,
    "paper": replace(
        _GPU,
        generator_pixels=256,
        critic_width=64,
        batch=16,
        warm_up_steps=2000,
        steps=100_000,
        rate=1e-3,
        betas=(0.93, 0.999),
        adversarial_weight=1.0,
        class_weight=1.0,
        content_weight=10.0,
        vgg_weight=1.0,
        teacher_weight=0.0,
        as_published=True,
    ),
}
