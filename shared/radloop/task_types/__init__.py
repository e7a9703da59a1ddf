"""What each type of task means for answers. The worker's `learning/task_types` has the same for losses."""

from collections.abc import Mapping, Sequence, Set
from typing import Protocol

from radloop.schemas.labels import Answer
from radloop.schemas.projects import TaskType
from radloop.task_types import multiclass, multilabel


class TaskRules(Protocol):
    """Each module here is one of these. Answers go by finding, and one that is missing was not read."""

    # Whether every image has exactly one finding, so that "no finding" is not an answer.
    EXCLUSIVE: bool

    def complete(self, answers: Mapping[str, Answer], findings: Sequence[str]) -> dict[str, Answer]:
        """With what they imply. Raises `Invalid` if they contradict each other."""

    def carry_over(self, earlier: Mapping[str, Answer], given: Mapping[str, Answer]) -> dict[str, Answer]:
        """What becomes of earlier answers on retired findings, once a read is revised to `given`."""

    def consensus(self, opinions: Sequence[Mapping[str, str]]) -> dict[str, str]:
        """Of several readers."""

    def merge(self, sources: Sequence[Mapping[str, str]]) -> dict[str, str]:
        """Of tables, readers and adjudication, the weakest first."""

    def unsettled(self, findings: Set[str], adjudicated: Set[str]) -> Set[str]:
        """The findings on which readers' differences still count."""


TASK_RULES: dict[TaskType, TaskRules] = {
    TaskType.MULTILABEL: multilabel,
    TaskType.MULTICLASS: multiclass,
}
