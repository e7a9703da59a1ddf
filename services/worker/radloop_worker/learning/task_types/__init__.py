"""What each type of task means for a model: its link function, its loss and its calls."""

from typing import Protocol

from torch import Tensor

from radloop_worker.learning.arrays import Floats, Labels, Mask
from radloop_worker.learning.task_types.multiclass import Multiclass
from radloop_worker.learning.task_types.multilabel import Multilabel


class TaskType(Protocol):
    """In every array the last axis is the findings."""

    # Whether every image has exactly one finding.
    @property
    def exclusive(self) -> bool: ...

    def loss_targets(self, labels: Labels) -> tuple[Floats, Floats]:
        """Target probabilities and their weights. What was not read has no weight."""

    def loss(self, logits: Tensor, targets: Tensor, positive_weight: Tensor | None = None) -> Tensor:
        """Each finding's part of the cross-entropy."""

    def log_likelihood(self, probabilities: Tensor, targets: Tensor) -> Tensor:
        """The same, negated, from probabilities that are neither 0 nor 1."""

    def probabilities(self, logits: Tensor) -> Tensor: ...

    def logits(self, probabilities: Tensor) -> Tensor: ...

    def log_odds(self, logits: Tensor) -> Tensor:
        """Of each finding against its absence."""

    def normalised(self, probabilities: Tensor) -> Tensor: ...

    def reweighted(self, probabilities: Tensor, factors: Tensor) -> Tensor:
        """As they would be if each finding were this many times as common."""

    def calls(self, probabilities: Floats, thresholds: Floats) -> Mask:
        """Which findings count as present."""

    def with_answer(self, label: Labels, finding: int, code: int) -> Labels:
        """One image's label, changed in this finding."""


MULTILABEL: TaskType = Multilabel()
MULTICLASS: TaskType = Multiclass()
TASK_TYPES = {"multilabel": MULTILABEL, "multiclass": MULTICLASS}
