"""Drawn chest radiographs with known findings. They are of nobody, and each says so."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

FINDINGS = ("Cardiomegaly", "Effusion", "Mass", "Consolidation")
_PREVALENCE = 0.3
Field = NDArray[np.floating]


@dataclass(frozen=True)
class Phantom:
    pixels: NDArray[np.uint8]
    lungs: NDArray[np.uint8]  # 0 or 255
    findings: tuple[str, ...]


def make_phantom(seed: int, side: int = 384) -> Phantom:
    """A frontal view as it is hung: the heart lies towards the right of the image."""
    rng = np.random.default_rng(seed)
    findings = tuple(name for name in FINDINGS if rng.random() < _PREVALENCE)
    x, y = _coordinates(rng, side)
    across = np.abs(x)

    half_width = rng.uniform(0.62, 0.74)
    dome = rng.uniform(0.42, 0.58) + 0.07 * (x > 0) + 1.3 * (across - 0.33) ** 2
    chest = _edge(1 - ((across / half_width) ** 2.6 + (np.abs(np.minimum(y - 0.3, 0)) / 1.04) ** 2.6), 0.04)
    midline = 0.09 + 0.16 * np.exp(-(((y + 0.78) / 0.1) ** 2))
    heart_width = half_width * (
        rng.uniform(0.54, 0.68) if "Cardiomegaly" in findings else rng.uniform(0.38, 0.48)
    )
    heart = _edge(
        1 - np.hypot((x - 0.3 * heart_width - 0.18 * (y - 0.3)) / heart_width, (y - 0.33) / 0.36), 0.03
    )
    behind_heart = chest * _edge(across - midline, 0.015) * _edge(dome - y, 0.01)
    lungs = behind_heart * (1 - heart)

    shoulders = half_width + 0.17 + 0.3 * np.exp(-(((y + 0.62) / 0.22) ** 2))
    body = _edge(shoulders - across, 0.04) * _edge(np.maximum(y + 0.98 - 0.32 * across, 0.2 - across), 0.03)
    air = behind_heart * (1 - 0.88 * heart)
    if "Effusion" in findings:
        level = dome.min() - rng.uniform(0.02, 0.25) - 0.2 * (across / half_width) ** 4
        air = air * (1 - 0.9 * _edge(y - level, 0.03) * (x * rng.choice([-1, 1]) > 0))
    film = (
        body * (0.5 + 0.2 * _edge(y - dome, 0.08) + 0.2 * _edge(0.11 - across, 0.03) + 0.1 * heart)
        - 0.38 * air
    )

    hila = np.exp(-(((across - 0.2) / 0.22) ** 2 + ((y + 0.05) / 0.35) ** 2))
    vessels = np.exp(-((_noise(rng, side, 30) / 0.22) ** 2))
    film += air * (0.09 * hila + (0.015 + 0.09 * hila) * vessels)
    ribs = np.cos(
        rng.uniform(36, 42) * (y - 1.1 * np.maximum(across - 0.22, 0) ** 2 + 0.2 * across) + rng.uniform(0, 6)
    )
    film += (
        0.07 * _edge(ribs - 0.3, 0.15) * _edge(half_width + 0.04 - across, 0.02) * chest * _edge(0.7 - y, 0.1)
    )
    film += (
        0.1
        * _edge(0.025 - np.abs(y + 0.52 + 0.25 * across), 0.008)
        * _edge(across - 0.08, 0.02)
        * _edge(0.8 - across, 0.05)
    )
    film += 0.025 * _edge(0.075 - across, 0.01) * np.cos(48 * y)

    if "Mass" in findings:
        film += (
            air
            * rng.uniform(0.18, 0.3)
            * _edge(rng.uniform(0.05, 0.1) - _distance_from_spot(rng, x, y), 0.008)
        )
    if "Consolidation" in findings:
        patch = np.exp(-((_distance_from_spot(rng, x, y) / rng.uniform(0.14, 0.24)) ** 2))
        film += air * patch * rng.uniform(0.18, 0.3) * (1 + 0.35 * _noise(rng, side, 48))

    film += 0.05 + 0.02 * _noise(rng, side, 5) + rng.normal(0, 0.008, film.shape)
    pixels = (255 * np.clip(film, 0, 1) ** rng.uniform(0.85, 1.2)).astype(np.uint8)
    cv2.putText(
        pixels,
        "PHANTOM",
        (side // 40, side // 20),
        cv2.FONT_HERSHEY_SIMPLEX,
        side / 1000,
        190,
        1,
        cv2.LINE_AA,
    )
    return Phantom(pixels, (lungs > 0.5).astype(np.uint8) * 255, findings)


def _coordinates(rng: np.random.Generator, side: int) -> tuple[Field, Field]:
    """From about -1 to 1, with the patient a little turned, shifted and scaled."""
    line = np.linspace(-1, 1, side, dtype=np.float32) * rng.uniform(0.92, 1.06)
    x, y = np.meshgrid(line + rng.uniform(-0.05, 0.05), line + rng.uniform(-0.05, 0.05))
    tilt = rng.uniform(-0.05, 0.05)
    return x + tilt * y, y - tilt * x


def _edge(inside: Field, softness: float) -> Field:
    """1 where `inside` is positive and 0 where it is negative, with a soft border."""
    step: Field = (1 + np.tanh(inside / softness)) / 2
    return step


def _noise(rng: np.random.Generator, side: int, grains: int) -> Field:
    coarse = rng.standard_normal((grains, grains), np.float32)
    return np.asarray(cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)


def _distance_from_spot(rng: np.random.Generator, x: Field, y: Field) -> Field:
    """From a random point that lies inside a lung."""
    distance: Field = np.hypot(
        x - int(rng.choice([-1, 1])) * rng.uniform(0.3, 0.45), y - rng.uniform(-0.35, 0.0)
    )
    return distance
