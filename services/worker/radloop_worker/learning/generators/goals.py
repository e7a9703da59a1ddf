"""What an image is asked to become: its own label, with one finding changed."""

from dataclasses import dataclass

import numpy as np

from radloop_worker.learning.arrays import ABSENT, PRESENT, Floats, Labels
from radloop_worker.learning.errors import LearningError
from radloop_worker.learning.task_types import TaskType

# Images needed on each side of a finding before the generator is taught it.
LEAST_EXAMPLES = 3


@dataclass(frozen=True)
class Goal:
    finding: int
    present: bool

    @property
    def code(self) -> int:
        return PRESENT if self.present else ABSENT

    def applied(self, label: Labels, *, task: TaskType) -> Labels:
        return task.with_answer(label, self.finding, self.code)


def learnable_goals(labels: Labels, *, task: TaskType) -> list[Goal]:
    enough = np.minimum((labels == PRESENT).sum(0), (labels == ABSENT).sum(0)) >= LEAST_EXAMPLES
    answers = (True,) if task.exclusive else (True, False)
    return [Goal(int(finding), present) for finding in np.flatnonzero(enough) for present in answers]


def required_goals(labels: Labels, *, task: TaskType) -> list[Goal]:
    if len(goals := learnable_goals(labels, task=task)) < 2:
        raise LearningError(
            f"The class-aware GAN needs a finding that is present in at least {LEAST_EXAMPLES} labelled "
            "training images and absent in as many. Read more images first."
        )
    return goals


def signs(labels: Labels) -> Floats:
    """1 for present and -1 for absent. Uncertain and unread are 0, and neither is ever a target."""
    return np.asarray((labels == PRESENT) * 1 - (labels == ABSENT), np.float32)
