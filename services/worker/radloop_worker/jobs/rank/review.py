"""Step 5: what a cycle reports beside its model: the curve, the gain from selection, a plateau, and warnings."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from radloop.rules.projects.shortcuts import shortcut_warnings
from radloop.schemas.models import Comparison, Trend
from radloop.schemas.queue import PickReason
from radloop.tables.models import ModelVersion
from radloop.tables.projects import Project
from radloop_worker.jobs.leaderboard import evenly_spread
from radloop_worker.jobs.rank.fit import Fitted
from radloop_worker.jobs.rank.promote import Promoted
from radloop_worker.jobs.workspace import Snapshot, Workspace
from radloop_worker.learning import evidence

_SELECTED = (PickReason.UNUSUAL, PickReason.REPRESENTATIVE, PickReason.UNCERTAIN, PickReason.HINT)


@dataclass(frozen=True)
class Progress:
    """Of the head, as its labels have grown."""

    curve: list[dict[str, Any]]
    trends: list[Trend]
    pause_because: str | None
    # None if no head was fitted, so that the last figure still holds.
    gain: dict[str, Any] | None


@dataclass(frozen=True)
class Review:
    progress: Progress | None
    warnings: list[str]
    images_embedded: int
    images_waiting: int


def review(wanted: Workspace, fitted: Fitted, promoted: Promoted) -> Review:
    snapshot = wanted.snapshot
    progress = None
    if promoted.head:
        workspace = snapshot.workspace_of(promoted.head)
        trends = _trends(workspace, promoted.versions)
        progress = Progress(
            curve=_learning_curve(workspace, promoted.versions),
            trends=trends,
            pause_because=why_pause(snapshot.project, trends),
            gain=_selection_gain(workspace) if fitted.candidates else None,
        )
    warnings = _model_warnings(snapshot, promoted.versions, progress.trends if progress else [])
    with wanted.backend.database.read() as db:
        warnings += shortcut_warnings(db, snapshot.project)
    waiting = wanted.embedder.waiting()
    if promoted.latest_ensemble:
        waiting = max(waiting, snapshot.workspace_of(promoted.latest_ensemble).embedder.waiting())
    return Review(progress, warnings, snapshot.images_embedded, waiting)


def _learning_curve(workspace: Workspace, versions: list[ModelVersion]) -> list[dict[str, Any]]:
    """Earlier versions are scored afresh: their own figures came from fewer and other images."""
    versions = [model for model in versions if model.space == workspace.encoder.space]
    points = []
    for model in evenly_spread(versions):
        if (scores := workspace.snapshot.scores_of(model)) is None:
            continue
        auc = workspace.snapshot.evaluator.macro_auc(scores)
        points.append(
            {
                "version": model.version,
                "training_labels": model.training_labels,
                "macro_auc": auc and asdict(auc),
            }
        )
    return points


def _selection_gain(workspace: Workspace) -> dict[str, Any]:
    reasons = workspace.snapshot.training.reasons
    random, selected = (
        np.array([reason in kinds for reason in reasons]) for kinds in ((PickReason.RANDOM,), _SELECTED)
    )
    evaluator = workspace.snapshot.evaluator
    return asdict(
        evidence.selection_gain(
            workspace.examples,
            random,
            selected,
            workspace.evaluation_vectors,
            evaluator,
            workspace.project.seed,
        )
    )


def _trends(workspace: Workspace, versions: list[ModelVersion]) -> list[Trend]:
    """Findings go by key. Empty until there are labels enough to tell."""
    snapshot = workspace.snapshot
    versions = [model for model in versions if model.space == workspace.encoder.space]
    while versions:
        if (at := evidence.plateau_reference([model.training_labels for model in versions])) is None:
            break
        then = versions[at]
        now = versions[-1]
        earlier = snapshot.scores_of(then)
        later = snapshot.scores_of(now)
        if earlier is not None and later is not None:
            span = {"from_labels": then.training_labels, "to_labels": now.training_labels}
            found = zip(
                snapshot.training.findings, evidence.trends(later, earlier, snapshot.evaluator), strict=True
            )
            return [Trend.model_validate(asdict(trend) | span | {"finding": key}) for key, trend in found]
        versions.remove(then if earlier is None else now)
    return []


def why_pause(project: Project, trends: list[Trend]) -> str | None:
    """Only once every finding has levelled off: one with too few positives to tell may be the one still learning."""
    if (
        not trends
        or not project.settings.stop_on_plateau
        or trends[0].from_labels < project.learning.resumed_at_labels
    ):
        return None
    if any(trend.outcome != "plateau" for trend in trends):
        return None
    return (
        f"From {trends[0].from_labels:,} to {trends[0].to_labels:,} labels, no finding's validation AUC changed by "
        f"as much as {evidence.PLATEAU_BOUND}. More reads are unlikely to help."
    )


def _model_warnings(snapshot: Snapshot, versions: list[ModelVersion], trends: list[Trend]) -> list[str]:
    names = snapshot.project.names_by_key
    warnings = [
        f"{names[trend.finding]} has got worse from {trend.from_labels:,} to {trend.to_labels:,} labels "
        f"({trend.difference.as_change}). Check the latest labels for it. Cycles go on."
        for trend in trends
        if trend.outcome == "falling" and trend.difference
    ]
    latest = next((model for model in reversed(versions) if not model.is_ensemble), None)
    if latest and latest.lost and (comparison := Comparison.model_validate(latest.comparison)).against:
        warnings.append(f"Version {latest.version} does not serve. It is {comparison.why_worse}.")
    if snapshot.unreadable:
        warnings.append(
            f"Model versions whose files are lost or damaged: {', '.join(map(str, sorted(snapshot.unreadable)))}. "
            "Cycles pass over them. `radloop verify` names the files, which a backup may have."
        )
    return warnings
