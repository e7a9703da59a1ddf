"""Rounds of generation inside a replay. Nobody reads the synthetic images: they take their intended labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from radloop.imaging.radiograph.picture import decode_png
from radloop_worker.learning.arrays import Floats, Grey, Ids, Labels, Vectors
from radloop_worker.learning.backbone import square
from radloop_worker.learning.finetune import augment, random_changes
from radloop_worker.learning.fit import Examples
from radloop_worker.learning.generators.cagan import round as rounds
from radloop_worker.learning.generators.cagan.model import Variant
from radloop_worker.learning.generators.cagan.presets import Preset
from radloop_worker.learning.generators.cagan.training import CaganTraining, Films
from radloop_worker.learning.generators.goals import Goal, learnable_goals
from radloop_worker.learning.generators.pixels import Squares
from radloop_worker.learning.generators.selection import Candidate, Selector, equation_8
from radloop_worker.learning.head import Head, Scores, entropy
from radloop_worker.learning.synthetic_trial import most_synthetic
from radloop_worker.learning.training import RETRAIN_GROWTH
from radloop_worker.simulation.dataset import Dataset

ARMS = ("cagan", "augmentation", "duplicates")
ABLATIONS = ("gan", "dagan", "cagan-entropy")


@dataclass(frozen=True)
class Plan:
    preset: Preset
    enforce: bool
    reads_per_round: int
    experiments: bool
    # A backbone's output, as the study's `features` are.
    features: Callable[[Sequence[Grey]], Vectors]
    device: torch.device

    @property
    def arms(self) -> tuple[str, ...]:
        return ARMS + ABLATIONS * self.experiments


@dataclass(frozen=True)
class _Augmenter:
    """Standard augmentation, through the same round and the same ranking."""

    preset: Preset
    transfers: bool = False

    def generate(self, image: Grey, label: Labels, targets: Labels, seeds: Sequence[int]) -> list[Grey]:
        film = torch.tensor(image)[None, None].float()
        changes = (random_changes(np.random.default_rng(seed), 1) for seed in seeds)
        return [augment(film, each, mirror=False)[0, 0].round().byte().numpy() for each in changes]


class Rounds:
    """One arm of one replay. Its generator sees no label that has not been read yet."""

    def __init__(
        self,
        arm: str,
        plan: Plan,
        images: Dataset,
        pool: Examples,
        embed: Callable[[Sequence[Grey]], Vectors],
        seed: int,
    ) -> None:
        self.arm = arm
        self.plan = plan
        self.images = images
        self.pool = pool
        self.embed = embed
        self.seed = seed
        self.rng = np.random.default_rng(seed)
        self.maker: rounds.ImageGenerator = _Augmenter(plan.preset)
        self.goals: list[Goal] = []
        # The latest round first.
        self.buffer = pool[np.zeros(0, np.int64)]
        self._last_round = self._trained_at = 0

    def __call__(self, read: Ids, head: Head, at_budget: bool) -> Examples:
        """What to add to the images read so far. `head` is fitted to those alone."""
        goals = learnable_goals(self.pool.labels[read], task=self.pool.task)
        if len(goals) > 1 and (at_budget or len(read) - self._last_round >= self.plan.reads_per_round):
            if goals != self.goals or len(read) >= RETRAIN_GROWTH * self._trained_at:
                self._train(read, goals)
            new = (
                self._duplicates(read, head)
                if self.arm == "duplicates"
                else self.generate(read, head, self.maker)
            )
            self.buffer = new.followed_by(self.buffer)
            self._last_round = len(read)
        return self.buffer[np.arange(min(len(self.buffer), most_synthetic(len(read))))]

    def generate(
        self, read: Ids, head: Head, maker: rounds.ImageGenerator, *, keep_all: bool = False
    ) -> Examples:
        """Each goal's most informative come first, so that any leading part has the round's balance."""
        # A film that was only turned a little is rightly called a copy.
        selector = Selector(self.embed, head, self.plan.enforce and self.arm != "augmentation", self._merit)
        merit = self._merit(head.predict(self.pool.vectors[read]))
        made = rounds.run_round(
            maker,
            loader(self.images, read),
            self.pool.labels[read],
            merit,
            selector,
            self.rng,
            self.goals,
            keep_all=keep_all,
        )
        placed = [((at + 0.5) / len(kept), each) for kept in made for at, each in enumerate(kept)]
        return self.as_examples(
            [each for _, each in sorted(placed, key=lambda pair: pair[0])], self.pool[read]
        )

    def as_examples(self, candidates: Sequence[Candidate], sources: Examples) -> Examples:
        examples = sources[np.array([each.source for each in candidates], np.int64)]
        if not candidates:
            return examples
        vectors = [each.vector for each in candidates if each.vector is not None]
        embedded = np.stack(vectors) if vectors else self.embed([each.image for each in candidates])
        return replace(examples, vectors=embedded, labels=np.stack([each.target for each in candidates]))

    def _duplicates(self, read: Ids, head: Head) -> Examples:
        """The round's own sources, repeated to the round's own counts."""
        known = self.pool[read]
        placed = []
        merit = self._merit(head.predict(known.vectors))
        for goal, share in zip(self.goals, rounds.shares(known.labels, self.goals), strict=True):
            count = max(round(self.plan.preset.kept * share), 1)
            rows = np.resize(rounds.sources_for(goal, known.labels, merit, transfer=False), count)
            placed += [((at + 0.5) / count, row) for at, row in enumerate(rows)]
        return known[np.array([row for _, row in sorted(placed)])]

    def _merit(self, scores: Scores) -> Floats:
        if self.arm != "cagan-entropy":
            return equation_8(scores)
        return entropy(torch.from_numpy(scores.probabilities), self.pool.task).sum(1).numpy()

    def _train(self, read: Ids, goals: list[Goal]) -> None:
        self.goals = goals
        self._trained_at = len(read)
        if self.arm in ("augmentation", "duplicates"):
            return
        previews = self.images.previews
        side = self.plan.preset.pixels
        outlined = {previews[row]: mask for row, mask in enumerate(self.images.masks) if mask}
        films = Films(
            _squares([previews[row] for row in read], side),
            self.pool.labels[read],
            self.pool.task,
            _squares(list(outlined), side),
            _squares(list(outlined.values()), side),
        )
        variant = Variant(self.arm.removesuffix("-entropy"))
        training = CaganTraining(films, self.plan.preset, self.plan.device, self.seed, variant)
        for _ in training.run():
            pass
        self.maker = training.model


def loader(images: Dataset, rows: Ids) -> rounds.Loader:
    return lambda at: decode_png(images.previews[rows[at]])


def _squares(pngs: Sequence[bytes], side: int) -> Squares:
    return np.array([square(decode_png(png), side) for png in pngs], np.uint8).reshape(-1, side, side)
