"""Paired replays: within a seed, every strategy meets the same pool, in the same order, and the same test patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats

from radloop.errors import Invalid
from radloop.inputs.tables.vocabulary import NOTHING_FOUND
from radloop.rules.cycles.pace import reads_between_cycles
from radloop.schemas.projects import ProjectSettings, fold_finding
from radloop_worker.learning.arrays import PRESENT, Grey, Ids, Labels, Vectors
from radloop_worker.learning.evaluation import Estimate, Evaluator
from radloop_worker.learning.fit import Examples, fit_head
from radloop_worker.learning.operating_point import operating_figures
from radloop_worker.learning.paper_model import fit_paper_head
from radloop_worker.learning.projection import SAMPLE, Projection
from radloop_worker.learning.replay import Stage, replay
from radloop_worker.learning.task_types import TASK_TYPES
from radloop_worker.simulation.dataset import Dataset
from radloop_worker.simulation.experiments import mean_of_reports, run_experiments
from radloop_worker.simulation.generation import Plan, Rounds

Splitter = Callable[[np.random.Generator], tuple[Ids, Ids]]  # the pool in random order, and the test images
_TEST_SHARE = 0.25


@dataclass(frozen=True)
class _Point:
    labels: int
    auc: Estimate
    positives_found: float
    # Means over the findings: at the model's own thresholds, and of its probabilities.
    figures: dict[str, float]


def split_by_patient(dataset: Dataset, rng: np.random.Generator) -> tuple[Ids, Ids]:
    names = np.unique(dataset.patients)
    test = np.isin(dataset.patients, rng.permutation(names)[: max(round(_TEST_SHARE * len(names)), 1)])
    return rng.permutation(np.flatnonzero(~test)), np.flatnonzero(test)


def run_study(
    dataset: Dataset,
    features: NDArray[np.float16],
    split: Splitter,
    *,
    paper: bool,
    strategies: Sequence[str],
    budgets: Sequence[float],
    seeds: Sequence[int],
    plan: Plan | None = None,
    advance: Callable[[int], None] = lambda _: None,
) -> dict[str, Any]:
    """The JSON of `radloop simulate`. `advance` is called once for each curve and budget of each seed.

    With a `plan`, each of its arms is a further curve, which picks by the first strategy.
    """
    patients = np.unique(dataset.patients, return_inverse=True)[1]
    budgets = sorted(set(budgets))
    batch_size = ProjectSettings().batch_size
    runs: dict[str, list[list[_Point]]] = {name: [] for name in (*strategies, *(plan.arms if plan else ()))}
    experiments: list[dict[str, Any]] = []
    full = []
    pool_sizes = []
    for seed in seeds:
        rows, test = split(np.random.default_rng(seed))
        if not len(rows):
            raise Invalid("There are too few patients to keep some for testing.")
        project = np.asarray if paper else Projection.fit(features[rows[:SAMPLE]]).project
        every = Examples(
            project(features),
            dataset.labels,
            patients,
            np.ones(len(dataset), np.bool_),
            TASK_TYPES[dataset.task],
        )
        pool = every[rows]
        evaluator = Evaluator(dataset.labels[test], patients[test], seed=seed, resamples=200)
        scorer = _StageScorer(
            dataset, pool, torch.tensor(every.vectors[test]).float(), dataset.labels[test], evaluator
        )
        options: dict[str, Any] = {
            "fit": fit_paper_head if paper else fit_head,
            "seed": seed,
            "step": lambda read: reads_between_cycles(read, batch_size),
        }
        [everything] = replay(pool, dataset.hints[rows], "random", [len(rows)], **options)
        full.append(scorer.score(everything).auc.value)
        pool_sizes.append(len(rows))
        counts = [max(round(share * len(rows)), 1) for share in budgets]
        for name, curve in runs.items():
            rounds = None
            if plan and name not in strategies:
                rounds = Rounds(name, plan, dataset.subset(rows), pool, partial(_embed, plan, project), seed)
            curve.append([])
            for stage in replay(
                pool, dataset.hints[rows], strategies[0] if rounds else name, counts, grow=rounds, **options
            ):
                curve[-1].append(scorer.score(stage))
                advance(1)
            if rounds and rounds.plan.experiments and name == "cagan":
                subject = (every[test], dataset.subset(test), options["fit"], everything.head)
                experiments += filter(None, [run_experiments(rounds, stage.read, *subject)])
    baselines = {name: runs.get("random" if name in strategies else strategies[0]) for name in runs}
    return {
        "pool": round(np.mean(pool_sizes)),
        "full_auc": float(np.mean(full)),
        "findings": dataset.findings,
        "seeds": len(seeds),
        "curves": {
            name: [_summary(share, at, curve, baselines[name]) for at, share in enumerate(budgets)]
            for name, curve in runs.items()
        },
    } | ({"experiments": mean_of_reports(experiments)} if experiments else {})


def _embed(plan: Plan, project: Callable[[Vectors], Vectors], images: Sequence[Grey]) -> Vectors:
    return project(plan.features(images))


@dataclass(frozen=True)
class _StageScorer:
    dataset: Dataset
    pool: Examples
    test_vectors: torch.Tensor
    test_labels: Labels
    evaluator: Evaluator

    def score(self, stage: Stage) -> _Point:
        probabilities = stage.head.probabilities(self.test_vectors).numpy()
        aucs = self.evaluator.aucs(probabilities, least=1)
        if not aucs:
            raise Invalid("The test patients do not include both a case and a non-case of any finding.")
        present = self.pool.labels == PRESENT
        if TASK_TYPES[self.dataset.task].exclusive:  # every class but the normal one, or else the commonest
            normal = [
                at for at, name in enumerate(self.dataset.findings) if fold_finding(name) in NOTHING_FOUND
            ]
            present = np.delete(present, normal or present.sum(0).argmax(), 1)
        found = present[stage.read].sum() / max(present.sum(), 1)
        figures = [
            operating_figures(probabilities[:, j], self.test_labels[:, j], stage.head.thresholds[j])
            for j in aucs
        ]
        return _Point(
            len(stage.read),
            Estimate.of(np.mean(list(aucs.values()), 0)),
            float(found),
            mean_of_reports(figures),
        )


def _summary(
    share: float, at: int, runs: list[list[_Point]], baseline: list[list[_Point]] | None
) -> dict[str, Any]:
    """Intervals are 95% ones for the mean over seeds. With one seed, they are a bootstrap over test patients."""
    points = [run[at] for run in runs]
    aucs = np.array([point.auc.value for point in points])
    auc = mean_interval(aucs) if len(points) > 1 else points[0].auc
    summary = {"share": share, "labels": round(np.mean([point.labels for point in points]))}
    summary |= {"auc": auc.value, "auc_low": max(auc.low, 0), "auc_high": min(auc.high, 1)}
    summary["positives_found"] = float(np.mean([point.positives_found for point in points]))
    summary |= mean_of_reports([point.figures for point in points])
    if baseline and baseline is not runs and len(points) > 1:
        gain = mean_interval(aucs - [run[at].auc.value for run in baseline])
        summary |= {"gain": gain.value, "gain_low": gain.low, "gain_high": gain.high}
    return summary


def mean_interval(values: NDArray[np.float64]) -> Estimate:
    mean = float(values.mean())
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return Estimate(mean, mean - margin, mean + margin)
