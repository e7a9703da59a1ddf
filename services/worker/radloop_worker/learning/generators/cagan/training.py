"""Training a CAGAN: the lung U-Net, the shape autoencoder, a warm-up, and then adversarial training."""

import copy
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from radloop_worker.learning.arrays import ABSENT, PRESENT, Ids, Labels
from radloop_worker.learning.cuda_graphs import Losses
from radloop_worker.learning.device import autocast
from radloop_worker.learning.generators.augmentation import augment
from radloop_worker.learning.generators.cagan import losses
from radloop_worker.learning.generators.cagan.lungs import mask_loss, rough_mask
from radloop_worker.learning.generators.cagan.model import Cagan, Variant
from radloop_worker.learning.generators.cagan.networks import Critic
from radloop_worker.learning.generators.cagan.presets import Preset
from radloop_worker.learning.generators.cagan.teacher import Teacher
from radloop_worker.learning.generators.deformation import deform, random_points
from radloop_worker.learning.generators.goals import required_goals, signs
from radloop_worker.learning.generators.pixels import Squares, resized, scaled
from radloop_worker.learning.optimizers import adam, cosine_decay, optimizer_step, update_ema
from radloop_worker.learning.task_types import TaskType
from radloop_worker.learning.training import Stage, Training

LEAST_MASKS = 10
DEFORMATIONS = 200  # for each image
_MASK_RATE = 3e-3
_TEACHER_IMAGES = 3000


@dataclass(frozen=True)
class Films:
    """All of training patients, at the preset's `pixels`."""

    images: Squares
    labels: Labels
    task: TaskType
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
        super().__init__(device, seed)
        self.films = films
        self.preset = preset
        self.variant = variant
        self.goals = required_goals(films.labels, task=films.task)
        findings = films.labels.shape[1]
        self.model = Cagan(preset, findings, variant)
        # The model holds the average of these weights, which is steadier than any one step's.
        self.generator = copy.deepcopy(self.model.generator)
        self.critic = Critic(preset, findings, channels=2 if variant is Variant.DAGAN else 1)
        self.networks.update({"model": self.model, "generator": self.generator, "critic": self.critic})
        self.networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.model.eval()
        self.optimizers = {
            "lungs": adam(self.model.lungs.parameters()),
            "shapes": adam(self.model.shapes.parameters()),
            "generator": adam(self.generator.parameters(), preset.rate, preset.betas),
            "critic": adam(self.critic.parameters(), preset.rate, preset.betas),
        }
        lung_step = partial(self._mask_step, "lungs", preset.lung_steps)
        shape_step = partial(self._mask_step, "shapes", preset.shape_steps)
        self.stages = [
            Stage("Learning where the lungs are", preset.lung_steps, lung_step, 0.27),
            Stage("Learning their shapes", preset.shape_steps, shape_step, 0.02),
            Stage("Warming up the generator", preset.warm_up_steps, self._warm_up_step, 0.3),
            Stage("Training the generator", preset.steps, self._adversarial_step),
        ]
        self._answers = signs(films.labels)
        # The last quarter of a batch keeps its label.
        self._changed = preset.batch * 3 // 4 if variant is Variant.CAGAN else 0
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
            return losses.VggDistance().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]

    def _mask_step(self, name: str, steps: int, step: int, rng: np.random.Generator) -> Losses:
        network = self.model.get_submodule(name)
        optimizer = self.optimizers[name]

        def learn(films: Tensor, outlines: Tensor, points: Tensor) -> Losses:
            pair = resized(torch.cat([scaled(films), scaled(outlines)], 1), self.preset.lung_pixels)
            images, masks = ((deform(pair, points, sharp=False) + 1) / 2).chunk(2, 1)
            images = 2 * images.clamp_min(0) ** (0.25 * torch.randn_like(images[..., :1, :1])).exp() - 1
            with autocast(self.device):
                logits = network.train()(images if name == "lungs" else masks)
            network.eval()
            optimizer_step(loss := mask_loss(logits, masks), optimizer)
            return {"lung mask" if name == "lungs" else "lung shape": loss}

        rows = rng.integers(len(self._outlines[0]), size=self.preset.batch)
        cosine_decay(optimizer, _MASK_RATE, step / steps)
        pairs = (torch.from_numpy(each[rows]) for each in self._outlines)
        return self.on_device(learn, *pairs, 1.5 * random_points(rng, len(rows)))

    def _batch(self, rows: Ids, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Films, their answers, and how each is to vary."""
        seeds = rows * DEFORMATIONS + rng.integers(DEFORMATIONS, size=len(rows))
        films, answers = (torch.from_numpy(each[rows]) for each in (self.films.images, self._answers))
        return films, answers, self.model.variations(seeds.tolist())

    def _generate(
        self, films: Tensor, answers: Tensor, variations: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        images = scaled(films)
        shown, masks, code, wanted = self.model.inputs(images, self.model.masks(images), variations)
        with autocast(self.device):
            return self.generator(shown, masks, code, answers, targets), wanted

    def _warm_up_step(self, step: int, rng: np.random.Generator) -> Losses:
        def learn(films: Tensor, answers: Tensor, variations: Tensor) -> Losses:
            loss = functional.mse_loss(*self._generate(films, answers, variations, answers))
            optimizer_step(loss, self.optimizers["generator"])
            return {"warm-up": loss}

        rows = rng.integers(len(self.films.images), size=self.preset.batch)
        terms = self.on_device(learn, *self._batch(rows, rng))
        update_ema(self.model.generator, self.generator, 0, 0)
        return terms

    def _adversarial_step(self, step: int, rng: np.random.Generator) -> Losses:
        preset = self.preset
        labels = self.films.labels
        task = self.films.task
        # Every goal is drawn equally often, however rare.
        goals = [self.goals[at] for at in rng.integers(len(self.goals), size=preset.batch)]
        real_rows = np.array([rng.choice(self._having[goal.finding, goal.code]) for goal in goals])
        rows = np.array(
            [
                rng.choice(self._having[goal.finding, goal.code ^ (at < self._changed)])
                for at, goal in enumerate(goals)
            ]
        )
        wanted_labels = [goal.applied(labels[row], task=task) for goal, row in zip(goals, rows, strict=True)]
        if not preset.as_published:
            for name in ("generator", "critic"):
                cosine_decay(self.optimizers[name], preset.rate, max(2 * step / preset.steps - 1, 0))
        terms = self.on_device(
            self._gan_step,
            torch.tensor([(goal.finding, goal.present) for goal in goals]),
            torch.from_numpy(signs(np.stack(wanted_labels))),
            *(torch.from_numpy(each[real_rows]) for each in (self.films.images, self._answers)),
            random_points(rng, len(rows)),
            *self._batch(rows, rng),
        )
        update_ema(self.model.generator, self.generator, step, preset.steps / 20)
        return terms

    def _gan_step(
        self,
        goals: Tensor,
        targets: Tensor,
        real: Tensor,
        real_answers: Tensor,
        points: Tensor,
        *batch: Tensor,
    ) -> Losses:
        preset = self.preset
        changed = self._changed
        task = self.films.task
        findings, present = goals.T
        asked = 2 * findings + present
        real = scaled(real)
        films, answers, variations = batch
        fake, wanted = self._generate(films, answers, variations, targets)
        seen = fake
        if not preset.as_published:  # deformed as well, so that resampling gives nothing away
            real, seen = (augment(each, 0.4, cutout=False) for each in (deform(real, points), fake))
        if self.variant is Variant.DAGAN:  # "another film of this one's class?"
            real = torch.cat([real, wanted], 1)
            seen = torch.cat([seen, wanted], 1)

        with autocast(self.device):
            realness, logits = self.critic(torch.cat([real, seen.detach()]), asked.repeat(2))
        mix = torch.rand(len(real), device=self.device)
        terms = {
            "critic": losses.critic_loss(*realness.chunk(2)),
            "gradient penalty": losses.gradient_penalty(
                lambda each: self.critic(each, asked)[0], real, seen, mix
            ),
            "class, real": losses.class_loss(logits[: len(real)], real_answers, task=task),
        }
        total = terms["critic"] + losses.PENALTY_WEIGHT * terms["gradient penalty"] + terms["class, real"]
        optimizer_step(total, self.optimizers["critic"])  # Eq. 5

        with autocast(self.device):
            realness, logits = self.critic(seen, asked)
            distance = preset.vgg_weight * self._vgg(fake, wanted) if preset.vgg_weight else 0.0
        terms["generator"] = -realness.mean()
        total = preset.adversarial_weight * terms["generator"]
        if self.variant is not Variant.DAGAN:
            terms["content"] = losses.content_loss(fake, wanted, distance)
            total = total + preset.content_weight * terms["content"]
        if changed:
            terms["class, generated"] = losses.class_loss(logits, targets, task=task)
            total = total + preset.class_weight * terms["class, generated"]
        if changed and preset.teacher_weight:
            terms["teacher"] = self._teacher(seen[:changed], findings[:changed], present[:changed])
            total = total + preset.teacher_weight * terms["teacher"]
        optimizer_step(total, self.optimizers["generator"])  # Eq. 6
        return terms
