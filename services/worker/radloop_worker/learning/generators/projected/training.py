"""The generative cycle: train, keep the best weights, generate, filter, grow the training set, and again.

From the end of the first training, a control goes on for as long with the real images alone.
"""

import copy
import math
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from radloop_worker.learning.checkpoints import (
    add_prefix,
    optimizer_state,
    restore_optimizer_state,
    strip_prefix,
)
from radloop_worker.learning.cuda_graphs import Losses
from radloop_worker.learning.device import autocast
from radloop_worker.learning.generators.pixels import Squares, scaled
from radloop_worker.learning.generators.projected import vae
from radloop_worker.learning.generators.projected.discriminators import Projector
from radloop_worker.learning.generators.projected.gan import Gan
from radloop_worker.learning.generators.projected.generator import LATENT
from radloop_worker.learning.generators.projected.latents import PcaLatents, random_batch
from radloop_worker.learning.generators.projected.model import ProjectedGan
from radloop_worker.learning.generators.projected.presets import Preset
from radloop_worker.learning.generators.quality import FidMetrics
from radloop_worker.learning.generators.screening import Screen
from radloop_worker.learning.optimizers import adam, cosine_decay, optimizer_step, update_ema
from radloop_worker.learning.training import Stage, Training

LEAST_IMAGES = 6
# With fewer real images than this to measure against, FID is mostly bias, and KID chooses the weights.
_REFERENCES_FOR_FID = 300
_WARM_UP_RATE = 4e-3


class ProjectedTraining(Training):
    """`notes["cycles"]` is the report, and `model` holds the best weights of all."""

    def __init__(
        self,
        real: Squares,
        fid_metrics: FidMetrics,
        preset: Preset,
        device: torch.device,
        seed: int,
        *,
        enforce: bool = True,
    ) -> None:
        super().__init__(device, seed)
        self.real = real
        self.fid_metrics = fid_metrics
        self.preset = preset
        self.enforce = enforce
        self.model = ProjectedGan(preset).to(device).eval()
        self.projector = Projector(preset).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.gans = {"grown": Gan(preset, device), "control": Gan(preset, device)}
        self._cycle_best = copy.deepcopy(self.model.generator)
        self.networks.update({"model": self.model, "cycle_best": self._cycle_best, **self.gans})
        self.optimizers = {
            "vae": adam(self.model.vae.parameters()),
            "warm-up": adam(self.gans["grown"].generator.parameters()),
        } | {f"{arm}-{name}": each for arm, gan in self.gans.items() for name, each in gan.optimizers.items()}
        self.notes["cycles"] = []
        self.stages = [
            Stage(
                "Training the VAE", preset.vae_epochs * math.ceil(len(real) / vae.BATCH), self._vae_step, 0.2
            ),
            Stage("Warming up the generator", preset.warm_up_images // preset.batch, self._warm_up_step, 0.4),
        ]
        for cycle in range(preset.cycles + 1):
            self.stages += self._cycle(cycle)

    def grown(self, cycle: int) -> Squares:
        """The generated images that this cycle and those before it trained on."""
        parts = [self.kept[f"grown.{each}"].numpy() for each in range(1, cycle + 1)]
        return np.concatenate([self.real[:0], *parts])

    def _cycle(self, cycle: int) -> list[Stage]:
        preset = self.preset
        title = f"Cycle {cycle}" if cycle else "On the real images"
        steps = max(
            (preset.cycle_images if cycle else preset.first_images) // preset.batch // preset.checks, 1
        )
        check_cost = 5 * preset.measured / preset.batch
        stages = [Stage(f"{title}: generating", 1, partial(self._grow, cycle), check_cost)]
        for arm in self.gans if cycle else ["grown"]:
            name = title if arm == "grown" else f"{title}, real-only control"
            stages += [
                Stage(f"{name}: training", steps, partial(self._gan_step, cycle, arm)),
                Stage(f"{name}: measuring", 1, partial(self._check, cycle, arm), check_cost),
            ] * preset.checks
        return [*stages, Stage(f"{title}: measuring", 1, partial(self._close, cycle), 1.5 * check_cost)]

    @cached_property
    def _latents(self) -> PcaLatents:
        return PcaLatents(self.real, self.device, self.seed)

    def _vae_step(self, step: int, rng: np.random.Generator) -> Losses:
        def learn(films: Tensor) -> Losses:
            optimizer_step(loss := self.model.vae.loss(scaled(films)), self.optimizers["vae"])
            return {"VAE": loss}

        return self.on_device(
            learn, torch.from_numpy(self.real[rng.integers(len(self.real), size=vae.BATCH)])
        )

    def _warm_up_step(self, step: int, rng: np.random.Generator) -> Losses:
        gan = self.gans["grown"]
        optimizer = self.optimizers["warm-up"]

        def learn(films: Tensor, points: Tensor) -> Losses:
            images, latents = self._latents(films, points)
            with autocast(self.device):
                drawn = gan.generator(latents)
            optimizer_step(loss := (drawn - images).abs().mean(), optimizer)
            return {"warm-up": loss}

        cosine_decay(optimizer, _WARM_UP_RATE, step * self.preset.batch / self.preset.warm_up_images)
        losses = self.on_device(learn, *random_batch(self.real, self.preset.batch, rng))
        update_ema(gan.average, gan.generator, 0, 0)
        return losses

    def _grow(self, cycle: int, _: int, rng: np.random.Generator) -> Losses:
        if cycle == 1:
            ours, control = self.gans.values()
            control.load_state_dict(ours.state_dict())
            for name, optimizer in ours.optimizers.items():
                restore_optimizer_state(control.optimizers[name], optimizer_state(optimizer))
        if cycle:
            candidates = self.model.candidates(np.zeros(0, np.int8), rng, self._cycle_best)
            screen = Screen(list(self.real), self.preset.pixels)
            passed = [each for each in candidates if not (self.enforce and screen.faults(each.image))]
            images = [each.image for each in self.model.nearest(passed, self.real)]
            self.kept[f"grown.{cycle}"] = torch.tensor(
                np.array(images, np.uint8).reshape(-1, *self.real.shape[1:])
            )
        images_now = len(self.real) + len(self.grown(cycle))
        self.notes["cycles"].append(
            {"cycle": cycle, "training_images": images_now, "grown": [], "control": []}
        )
        return {}

    def _gan_step(self, cycle: int, arm: str, _: int, rng: np.random.Generator) -> Losses:
        pool = np.concatenate([self.real, self.grown(cycle)]) if arm == "grown" else self.real

        def learn(films: Tensor, points: Tensor) -> Losses:
            if self.preset.as_published:
                images = scaled(films)
                latents = torch.randn(len(films), LATENT, device=self.device)
                images = torch.where(torch.rand_like(images[..., :1, :1]) < 0.5, images.flip(3), images)
            else:
                images, latents = self._latents(films, points)
            return self.gans[arm].train_step(images, latents, self.projector)

        losses = self.on_device(learn, *random_batch(pool, self.preset.batch, rng))
        self.gans[arm].update_average()
        return losses if arm == "grown" else {f"{name}, control": loss for name, loss in losses.items()}

    def _check(self, cycle: int, arm: str, *_: Any) -> Losses:
        average = self.gans[arm].average
        checks = self.notes["cycles"][cycle][arm]
        fid, kid = self.fid_metrics.fid_and_kid(list(average.generate(range(self.preset.measured))))
        checks.append({"fid": fid, "kid": kid})
        if arm == "grown" and self._best(checks) is checks[-1]:
            self._cycle_best.load_state_dict(average.state_dict())
        return {}

    def _close(self, cycle: int, *_: Any) -> Losses:
        cycles = self.notes["cycles"]
        samples = self._cycle_best.generate(range(self.preset.measured))
        cycles[cycle]["distances"] = vars(self.fid_metrics.measure(list(samples)))
        self.kept |= add_prefix("samples", {str(cycle): torch.from_numpy(samples[:16])})
        best = self._best([each["distances"] for each in cycles])
        if best is cycles[cycle]["distances"]:
            self.model.generator.load_state_dict(self._cycle_best.state_dict())
            self.notes["best_cycle"] = cycle
        elif self._distance(cycles[cycle]["distances"]) > (
            self._distance(best) + self.preset.worse_by * abs(self._distance(best))
        ):
            self.step = self.steps - 1
        return {}

    def samples(self) -> dict[int, Squares]:
        """A few images from each cycle's best weights."""
        return {
            int(cycle): images.numpy() for cycle, images in sorted(strip_prefix("samples", self.kept).items())
        }

    def _best(self, checks: list[dict[str, float]]) -> dict[str, float]:
        return min(checks, key=self._distance)

    def _distance(self, check: dict[str, float]) -> float:
        return check["fid" if len(self.fid_metrics.reference) >= _REFERENCES_FOR_FID else "kid"]
