"""Training a CAGAN: the lung U-Net, the shape autoencoder, a warm-up, and then the game itself."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from radloop_worker.learning.arrays import ABSENT, PRESENT, Ids, Labels
from radloop_worker.learning.device import autocast
from radloop_worker.learning.generators.augmentation import augment
from radloop_worker.learning.generators.cagan import losses
from radloop_worker.learning.generators.cagan.goals import required_goals, signs
from radloop_worker.learning.generators.cagan.lungs import mask_loss, rough_mask
from radloop_worker.learning.generators.cagan.model import Cagan, Variant
from radloop_worker.learning.generators.cagan.networks import Critic
from radloop_worker.learning.generators.cagan.presets import Preset
from radloop_worker.learning.generators.cagan.teacher import Teacher
from radloop_worker.learning.generators.deformation import control_points, deform
from radloop_worker.learning.generators.pixels import Squares, resized, to_tensor
from radloop_worker.learning.training import Losses, Stage, Training, anneal, descend, follow

LEAST_MASKS = 10
DEFORMATIONS = 200  # for each image
_MASK_RATE = 3e-3
_TEACHER_IMAGES = 3000


@dataclass(frozen=True)
class Films:
    """All of training patients, at the preset's `pixels`."""

    images: Squares
    labels: Labels
    multiclass: bool
    # Films that someone has outlined the lungs in, labelled or not, and those masks, 255 inside.
    outlined: Squares
    masks: Squares

    @property
    def has_masks(self) -> bool:
        return len(self.masks) >= LEAST_MASKS


class CaganTraining(Training):
    def __init__(
        self, films: Films, preset: Preset, device: torch.device, seed: int, variant: Variant = Variant.CAGAN
    ) -> None:
        super().__init__(seed)
        self.films, self.preset, self.device, self.variant = films, preset, device, variant
        self.goals = required_goals(films.labels, multiclass=films.multiclass)
        findings = films.labels.shape[1]
        self.model = Cagan(preset, findings, variant)
        # The model holds the average of these weights, which is steadier than any one step's.
        self.generator = copy.deepcopy(self.model.generator)
        self.critic = Critic(preset, findings, channels=2 if variant is Variant.DAGAN else 1)
        self.networks.update({"model": self.model, "generator": self.generator, "critic": self.critic})
        self.networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.model.eval()
        self.optimisers = {
            "lungs": torch.optim.Adam(self.model.lungs.parameters()),
            "shapes": torch.optim.Adam(self.model.shapes.parameters()),
            "generator": torch.optim.Adam(self.generator.parameters(), preset.rate, preset.betas, fused=True),
            "critic": torch.optim.Adam(self.critic.parameters(), preset.rate, preset.betas, fused=True),
        }
        self.stages = [
            Stage("Learning where the lungs are", preset.lung_steps, self._lung_step, 0.27),
            Stage("Learning their shapes", preset.shape_steps, self._shape_step, 0.02),
            Stage("Warming up the generator", preset.warm_up_steps, self._warm_up_step, 0.3),
            Stage("Training the generator", preset.steps, self._adversarial_step),
        ]
        self._answers = torch.from_numpy(signs(films.labels)).to(device)
        self._having = {
            (finding, code): np.flatnonzero(column == code)
            for finding, column in enumerate(films.labels.T)
            for code in (PRESENT, ABSENT)
        }

    @cached_property
    def _outlines(self) -> tuple[Squares, Squares]:
        if self.films.has_masks:
            return self.films.outlined, self.films.masks
        images = self.films.images[:1000]
        return images, np.stack([rough_mask(image) for image in images])

    @cached_property
    def _teacher(self) -> Teacher:
        """Of a large set it sees a sample, with the scarcest findings first."""
        scarcity = (
            (self.films.labels == PRESENT) / np.maximum((self.films.labels == PRESENT).sum(0), 1)
        ).max(1)
        chances = (scarcity + 1 / len(scarcity)) * np.random.default_rng(self.seed).random(len(scarcity))
        rows = np.sort(np.argsort(-chances)[:_TEACHER_IMAGES])
        with torch.random.fork_rng([]):  # building a network draws numbers, and a resumed run does it later
            return Teacher(self.films.images[rows], self._answers[rows], self.device)

    @cached_property
    def _vgg(self) -> losses.VggDistance:
        with torch.random.fork_rng([]):
            return losses.VggDistance().to(self.device)

    def _outlined_batch(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        rows = rng.integers(len(self._outlines[0]), size=self.preset.batch)
        pair = torch.cat([to_tensor(each[rows], self.device) for each in self._outlines], 1)
        points = 1.5 * control_points(rng.integers(2**62, size=len(rows)).tolist())
        images, masks = ((deform(resized(pair, self.preset.lung_pixels), points, sharp=False) + 1) / 2).chunk(
            2, 1
        )
        return 2 * images.clamp_min(0) ** (0.25 * torch.randn_like(images[..., :1, :1])).exp() - 1, masks

    def _lung_step(self, step: int, rng: np.random.Generator) -> Losses:
        images, masks = self._outlined_batch(rng)
        return {"lung mask": self._fit_masks("lungs", images, masks, step / self.preset.lung_steps)}

    def _shape_step(self, step: int, rng: np.random.Generator) -> Losses:
        _, masks = self._outlined_batch(rng)
        return {"lung shape": self._fit_masks("shapes", masks, masks, step / self.preset.shape_steps)}

    def _fit_masks(self, name: str, shown: Tensor, masks: Tensor, done: float) -> Tensor:
        network = self.model.get_submodule(name).train()
        with autocast(self.device):
            logits = network(shown)
        network.eval()
        anneal(self.optimisers[name], _MASK_RATE, done)
        descend(self.optimisers[name], loss := mask_loss(logits, masks))
        return loss

    def _generate(self, rows: Ids, targets: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        images = to_tensor(self.films.images[rows], self.device)
        seeds = rows * DEFORMATIONS + rng.integers(DEFORMATIONS, size=len(rows))
        shown, masks, code, wanted = self.model.inputs(images, self.model.masks(images), seeds.tolist())
        with autocast(self.device):
            return self.generator(shown, masks, code, self._answers[rows], targets), wanted

    def _warm_up_step(self, step: int, rng: np.random.Generator) -> Losses:
        rows = rng.integers(len(self.films.images), size=self.preset.batch)
        descend(
            self.optimisers["generator"],
            loss := functional.mse_loss(*self._generate(rows, self._answers[rows], rng)),
        )
        follow(self.model.generator, self.generator, 0, 0)
        return {"warm-up": loss}

    def _adversarial_step(self, step: int, rng: np.random.Generator) -> Losses:
        preset, labels, multiclass = self.preset, self.films.labels, self.films.multiclass
        # Every goal is drawn equally often, however rare. The last quarter of the batch keeps its label.
        goals = [self.goals[at] for at in rng.integers(len(self.goals), size=preset.batch)]
        changed = preset.batch * 3 // 4 if self.variant is Variant.CAGAN else 0
        real_rows = np.array([rng.choice(self._having[goal.finding, goal.code]) for goal in goals])
        rows = np.array(
            [
                rng.choice(self._having[goal.finding, goal.code ^ (at < changed)])
                for at, goal in enumerate(goals)
            ]
        )
        wanted_labels = [
            goal.applied(labels[row], multiclass=multiclass) for goal, row in zip(goals, rows, strict=True)
        ]
        targets = torch.from_numpy(signs(np.stack(wanted_labels))).to(self.device)
        findings, present = torch.tensor(
            [(goal.finding, goal.present) for goal in goals], device=self.device
        ).T
        asked = 2 * findings + present

        fake, wanted = self._generate(rows, targets, rng)
        real = to_tensor(self.films.images[real_rows], self.device)
        seen = fake
        if not preset.as_published:  # deformed as well, so that resampling gives nothing away
            real = augment(
                deform(real, control_points(rng.integers(2**62, size=len(rows)).tolist())), 0.4, cutout=False
            )
            seen = augment(fake, 0.4, cutout=False)
            for name in ("generator", "critic"):
                anneal(self.optimisers[name], preset.rate, max(2 * step / preset.steps - 1, 0))
        if self.variant is Variant.DAGAN:  # "another film of this one's class?"
            real, seen = torch.cat([real, wanted], 1), torch.cat([seen, wanted], 1)

        with autocast(self.device):
            realness, logits = self.critic(torch.cat([real, seen.detach()]), asked.repeat(2))
        mix = torch.rand(len(real), device=self.device)
        terms = {
            "critic": losses.critic_loss(*realness.chunk(2)),
            "gradient penalty": losses.gradient_penalty(
                lambda each: self.critic(each, asked)[0], real, seen, mix
            ),
            "class, real": losses.class_loss(
                logits[: len(real)], self._answers[real_rows], multiclass=multiclass
            ),
        }
        descend(  # Eq. 5
            self.optimisers["critic"],
            terms["critic"] + losses.PENALTY_WEIGHT * terms["gradient penalty"] + terms["class, real"],
        )

        with autocast(self.device):
            realness, logits = self.critic(seen, asked)
            distance = preset.vgg_weight * self._vgg(fake, wanted) if preset.vgg_weight else 0.0
        terms["generator"] = -realness.mean()
        total = preset.adversarial_weight * terms["generator"]
        if self.variant is not Variant.DAGAN:
            terms["content"] = losses.content_loss(fake, wanted, distance)
            total = total + preset.content_weight * terms["content"]
        if changed:
            terms["class, generated"] = losses.class_loss(logits, targets, multiclass=multiclass)
            total = total + preset.class_weight * terms["class, generated"]
        if changed and preset.teacher_weight:
            terms["teacher"] = self._teacher(seen[:changed], findings[:changed], present[:changed])
            total = total + preset.teacher_weight * terms["teacher"]
        descend(self.optimisers["generator"], total)  # Eq. 6
        follow(self.model.generator, self.generator, step, preset.steps / 20)
        return terms
