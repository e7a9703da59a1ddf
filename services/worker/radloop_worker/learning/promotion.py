"""Whether a model may serve. It meets the best versions so far, so that small losses cannot add up."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from radloop_worker.learning.arrays import Floats
from radloop_worker.learning.evaluation import MIN_TO_VETO, Comparison, Evaluator

_CHANCE = 0.5  # what a version scores on a finding that it lacks


@dataclass(frozen=True)
class Leaders:
    """The versions with the highest AUC on today's validation images."""

    overall: int
    by_finding: dict[int, int]

    @property
    def versions(self) -> list[int]:
        return sorted({self.overall, *self.by_finding.values()})


def find_leaders(evaluator: Evaluator, scores: Mapping[int, Floats]) -> Leaders:
    """`scores` are by version. Of equals, and while there are too few positives to tell, the newest leads."""
    aucs = {
        version: {finding: samples[0] for finding, samples in evaluator.aucs(each, MIN_TO_VETO).items()}
        for version, each in scores.items()
    }
    decidable = np.flatnonzero(evaluator.can_decide).tolist()

    def best(findings: list[int]) -> int:
        return max(
            aucs, key=lambda version: (sum(aucs[version].get(each, _CHANCE) for each in findings), version)
        )

    scored = {finding for each in aucs.values() for finding in each}
    return Leaders(best(decidable), {finding: best([finding]) for finding in scored})


def compare_with_leaders(
    evaluator: Evaluator, candidate: Floats, leaders: Leaders, scores: Mapping[int, Floats]
) -> Comparison:
    by_finding = np.full_like(candidate, np.nan)
    for finding, version in leaders.by_finding.items():
        by_finding[:, finding] = scores[version][:, finding]
    return evaluator.compare(candidate, scores[leaders.overall], by_finding=by_finding)
