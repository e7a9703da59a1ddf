"""A round: from the most informative read images, generate for every class, and most for the rare ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from radloop_worker.learning.arrays import ABSENT, PRESENT, Floats, Grey, Ids, Labels
from radloop_worker.learning.generators.cagan.presets import Preset
from radloop_worker.learning.generators.goals import Goal, learnable_goals
from radloop_worker.learning.generators.screening import Screen
from radloop_worker.learning.generators.selection import Candidate, Selector, new_seeds
from radloop_worker.learning.task_types import TaskType

SOURCES = 32
_REFERENCES = 200
# Gives the image in that row of the labels.
Loader = Callable[[int], Grey]


class ImageGenerator(Protocol):
    """A CAGAN, or something that it is compared with."""

    @property
    def preset(self) -> Preset: ...

    @property
    def transfers(self) -> bool: ...

    def generate(self, image: Grey, label: Labels, targets: Labels, seeds: Sequence[int]) -> list[Grey]: ...


def classes(goals: Sequence[Goal]) -> int:
    return max(sum(goal.present for goal in goals), 2)


def shares(labels: Labels, goals: Sequence[Goal]) -> Floats:
    """Each goal's part of a round, in classes."""
    rarity = np.array([(labels[:, goal.finding] == goal.code).sum() for goal in goals], np.float32) ** -0.5
    parts: Floats = rarity / rarity.sum() * classes(goals)
    return parts


def sources_for(goal: Goal, labels: Labels, merit: Floats, *, transfer: bool) -> Ids:
    """The most informative, half of them with the other answer. For a rare class that half would crowd out its own."""
    order = np.argsort(-merit, kind="stable")
    answers = (PRESENT, ABSENT) if transfer else (goal.code,)
    return np.concatenate(
        [order[labels[order, goal.finding] == code][: SOURCES // len(answers)] for code in answers]
    )


def references(load: Loader, images: int, rng: np.random.Generator) -> list[Grey]:
    """What the screen takes to be normal."""
    return [load(int(row)) for row in rng.permutation(images)[:_REFERENCES]]


def generate(
    model: ImageGenerator,
    load: Loader,
    labels: Labels,
    goal: Goal,
    seeds: Mapping[int, Sequence[int]],
    real: list[Grey],
    selector: Selector,
) -> list[Candidate]:
    """From the image in each row, one for each of its seeds. Returns those that pass, most informative first."""
    sources = {row: load(row) for row in seeds}
    candidates = []
    for row, image in sources.items():
        target = goal.applied(labels[row], task=selector.head.task)
        made = model.generate(image, labels[row], np.tile(target, (len(seeds[row]), 1)), seeds[row])
        candidates += [
            Candidate(each, row, target, seed, goal) for each, seed in zip(made, seeds[row], strict=True)
        ]
    return selector.rank(
        selector.screen(candidates, Screen(real + list(sources.values()), model.preset.pixels))
    )


def run_round(
    model: ImageGenerator,
    load: Loader,
    labels: Labels,
    merit: Floats,
    selector: Selector,
    rng: np.random.Generator,
    learned: Sequence[Goal],
    *,
    keep_all: bool = False,
) -> Iterator[list[Candidate]]:
    """The kept images of each goal in turn."""
    goals = [goal for goal in learnable_goals(labels, task=selector.head.task) if goal in learned]
    real = references(load, len(labels), rng)
    preset = model.preset
    for goal, share in zip(goals, shares(labels, goals), strict=True):
        rows = rng.permutation(sources_for(goal, labels, merit, transfer=model.transfers))
        dealt = np.array_split(new_seeds(rng, max(round(preset.generated * share), 1)), len(rows))
        seeds = {int(row): some.tolist() for row, some in zip(rows, dealt, strict=True) if len(some)}
        ranked = generate(model, load, labels, goal, seeds, real, selector)
        yield ranked if keep_all else ranked[: max(round(preset.kept * share), 1)]


def samples(
    model: ImageGenerator,
    load: Loader,
    labels: Labels,
    count: int,
    rng: np.random.Generator,
    *,
    task: TaskType,
    goals: Sequence[Goal] = (),
) -> list[Candidate]:
    """Transfers to each goal in turn, from sources at random, neither screened nor ranked: a fair sample."""
    goals = goals or learnable_goals(labels, task=task)
    made = []
    for at, seed in enumerate(new_seeds(rng, count)):
        goal = goals[at % len(goals)]
        if len(rows := np.flatnonzero(labels[:, goal.finding] == 1 - goal.code)):
            row = int(rng.choice(rows))
            target = goal.applied(labels[row], task=task)
            [image] = model.generate(load(row), labels[row], target[None], [seed])
            made.append(Candidate(image, row, target, seed, goal))
    return made
