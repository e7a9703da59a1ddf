"""The versions that a model has to match before it may serve."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from radloop.errors import Invalid
from radloop.schemas.models import Outcome
from radloop.tables.models import ModelVersion
from radloop.tables.projects import Project
from radloop_worker.jobs.workspace import Snapshot
from radloop_worker.learning.arrays import Floats
from radloop_worker.learning.errors import LearningError
from radloop_worker.learning.promotion import Leaders, compare_with_leaders, find_leaders

_SPREAD = 20


class Leaderboard:
    """The leaders so far, the version in service and a spread of the others, all on today's validation images."""

    def __init__(self, snapshot: Snapshot, versions: Sequence[ModelVersion]) -> None:
        self._snapshot = snapshot
        project = snapshot.project
        with snapshot.attempt.backend.database.read() as db:
            named = {
                project.learning.serving_version,
                *db.get_one(Project, project.id).learning.best_versions,
            }
        heads = [model for model in versions if not model.lost and not model.is_ensemble]
        # Validation grows, so a version that once seemed second best may turn out not to be.
        rivals = {*evenly_spread([model for model in heads if model.space == heads[-1].space])}
        rivals |= {model for model in heads if model.version in named}
        self._scores: dict[int, Floats] = {}
        for model in rivals:
            with suppress(
                LearningError, Invalid
            ):  # this worker lacks the weights of an encoder that was given up
                self.admit(model)

    def admit(self, model: ModelVersion) -> None:
        if (scores := self._snapshot.scores_of(model)) is not None:
            self._scores[model.version] = scores

    @property
    def leaders(self) -> Leaders | None:
        return (
            find_leaders(self._snapshot.evaluator_without_intervals, self._scores) if self._scores else None
        )

    def compare(self, candidate: Floats) -> dict[str, Any] | None:
        """None if there is nothing to compare it with."""
        if (leaders := self.leaders) is None:
            return None
        comparison = compare_with_leaders(self._snapshot.evaluator, candidate, leaders, self._scores)
        return self._snapshot.describe(comparison, leaders.overall, leaders.by_finding)

    def may_serve(self, model: ModelVersion) -> bool:
        scores = self._snapshot.scores_of(model)
        return scores is not None and (self.compare(scores) or {}).get("outcome") != Outcome.WORSE


def evenly_spread(versions: Sequence[ModelVersion]) -> list[ModelVersion]:
    """With the first and the last."""
    places = np.linspace(0, len(versions) - 1, min(len(versions), _SPREAD)).round().astype(int)
    return [versions[at] for at in np.unique(places)]
