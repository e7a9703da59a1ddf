"""One generator against its discriminators."""

import copy

import torch
from torch import Tensor, nn

from radloop_worker.learning.cuda_graphs import Losses
from radloop_worker.learning.device import autocast
from radloop_worker.learning.generators.augmentation import augment
from radloop_worker.learning.generators.projected.discriminators import Discriminators, Projector, hinge_loss
from radloop_worker.learning.generators.projected.generator import Generator
from radloop_worker.learning.generators.projected.presets import Preset
from radloop_worker.learning.optimizers import adam, optimizer_step, update_ema


class Gan(nn.Module):
    played: Tensor

    def __init__(self, preset: Preset, device: torch.device) -> None:
        super().__init__()
        self.preset = preset
        self.generator = Generator(preset)
        self.discriminators = Discriminators(preset)
        self.average = copy.deepcopy(self.generator).eval()
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.register_buffer("played", torch.tensor(0))  # on the CPU, so that reading it never waits
        self.optimizers = {
            name: adam(self.get_submodule(name).parameters(), preset.rate, (0.0, 0.99))
            for name in ("generator", "discriminators")
        }

    def train_step(self, real: Tensor, latents: Tensor, projector: Projector) -> Losses:
        def views(images: Tensor) -> list[Tensor]:
            images = augment(images, self.preset.augmentation)
            return [*projector(images), images]

        with autocast(real.device):
            drawn = self.generator(latents)
            fakes = views(drawn)
            reals = views(real)
            logits = self.discriminators(
                [torch.cat([a, b.detach()]) for a, b in zip(reals, fakes, strict=True)]
            )
        terms = {"discriminators": torch.stack([hinge_loss(*each.chunk(2)) for each in logits]).sum()}
        optimizer_step(terms["discriminators"], self.optimizers["discriminators"])

        with autocast(real.device):
            logits = self.discriminators(fakes)
        total = terms["generator"] = -torch.stack([each.mean() for each in logits]).sum()
        if self.preset.anchor_weight:
            terms["anchor"] = (drawn - real).abs().mean()
            total = total + self.preset.anchor_weight * terms["anchor"]
        optimizer_step(total, self.optimizers["generator"])
        return terms

    def update_average(self) -> None:
        self.played += 1
        half_life = self.preset.first_images / self.preset.batch / 20
        update_ema(self.average, self.generator, int(self.played), half_life)
