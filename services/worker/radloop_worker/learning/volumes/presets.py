from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    # Of the two networks. Volumes that are smaller than the first scale both down.
    sides: tuple[int, int]
    width: int
    # Volumes in a step, and how many of them are in memory at once. With fewer, gradients are accumulated.
    batch: int
    at_once: int
    # Each network trains for the fewer of these.
    epochs: int
    most_voxels_seen: float
    rate: float = 3e-3
    dropout: float = 0.02
    # Dense layers on every place of the last block, no augmentation, and BatchNorm even with accumulation.
    as_published: bool = False


PRESETS = {
    "smoke": Preset(sides=(16, 12), width=4, batch=8, at_once=4, epochs=2, most_voxels_seen=3e5),
    "demo": Preset(sides=(32, 24), width=8, batch=8, at_once=8, epochs=60, most_voxels_seen=4e7),
    "cpu": Preset(sides=(64, 48), width=8, batch=16, at_once=16, epochs=16, most_voxels_seen=1e9),
    "gpu": Preset(
        sides=(128, 96), width=16, batch=16, at_once=16, epochs=100, most_voxels_seen=5e11, rate=1e-3
    ),
    "paper": Preset(
        sides=(128, 96),
        width=16,
        batch=16,
        at_once=4,
        epochs=100,
        most_voxels_seen=5e11,
        rate=1e-3,
        dropout=0.25,
        as_published=True,
    ),
}
