"""What a cycle reports beside its model: the curve, the gain from selection, a plateau, and oversampling."""

from dataclasses import asdict
from typing import Any
from uuid import UUID

import numpy as np
import torch

from radloop.rules.queue.evaluation_draws import unweighted_images
from radloop.schemas.models import Comparison, Trend
from radloop.schemas.queue import PickReason
from radloop.tables.models import ModelVersion
from radloop.tables.projects import Project
from radloop_worker.jobs.model_files import load_head
from radloop_worker.jobs.promotion import evenly_spread
from radloop_worker.jobs.workspace import Snapshot, Workspace
from radloop_worker.learning import evidence
from radloop_worker.learning.arrays import Floats, Vectors
from radloop_worker.learning.head import Head

_SELECTED = (PickReason.UNUSUAL, PickReason.REPRESENTATIVE, PickReason.UNCERTAIN, PickReason.HINT)


def learning_curve(workspace: Workspace, versions: list[ModelVersion]) -> list[dict[str, Any]]:
    """Earlier versions are scored afresh: their own figures came from fewer and other images."""
    versions = [model for model in versions if model.space == workspace.encoder.space]
    points = []
    for model in evenly_spread(versions):
        if (scores := workspace.snapshot.scores_of(model)) is None:
            continue
        auc = workspace.snapshot.judge.macro_auc(scores)
        points.append(
            {
                "version": model.version,
                "training_labels": model.training_labels,
                "macro_auc": auc and asdict(auc),
            }
        )
    return points


def selection_gain(workspace: Workspace) -> dict[str, Any]:
    reasons = workspace.snapshot.training.reasons
    random, selected = (
        np.array([reason in kinds for reason in reasons]) for kinds in ((PickReason.RANDOM,), _SELECTED)
    )
    judge = workspace.snapshot.judge
    return asdict(
        evidence.selection_gain(
            workspace.examples, random, selected, workspace.held_out, judge, workspace.project.seed
        )
    )


def trends(workspace: Workspace, versions: list[ModelVersion]) -> list[Trend]:
    """Findings go by key. Empty until there are labels enough to tell."""
    snapshot = workspace.snapshot
    versions = [model for model in versions if model.space == workspace.encoder.space]
    while versions:
        if (at := evidence.plateau_reference([model.training_labels for model in versions])) is None:
            break
        then, now = versions[at], versions[-1]
        earlier, later = snapshot.scores_of(then), snapshot.scores_of(now)
        if earlier is not None and later is not None:
            span = {"from_labels": then.training_labels, "to_labels": now.training_labels}
            found = zip(
                snapshot.training.findings, evidence.trends(later, earlier, snapshot.judge), strict=True
            )
            return [Trend.model_validate(asdict(trend) | span | {"finding": key}) for key, trend in found]
        versions.remove(then if earlier is None else now)
    return []


def why_pause(project: Project, trends: list[Trend]) -> str | None:
    """Only once every finding has levelled off: one with too few positives to tell may be the one still learning."""
    if (
        not trends
        or not project.settings.stop_on_plateau
        or trends[0].from_labels < project.resumed_at_labels
    ):
        return None
    if any(trend.outcome != "plateau" for trend in trends):
        return None
    return (
        f"From {trends[0].from_labels:,} to {trends[0].to_labels:,} labels, no finding's validation AUC changed by "
        f"as much as {evidence.PLATEAU_BOUND}. More reads are unlikely to help."
    )


def model_warnings(snapshot: Snapshot, versions: list[ModelVersion], trends: list[Trend]) -> list[str]:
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


def oversampling(
    workspace: Workspace, serving: ModelVersion, versions: list[ModelVersion]
) -> tuple[dict[str, Any] | None, dict[UUID, float]]:
    """The frozen model's particulars, once there is one, and weights for the evaluation images that lack one."""
    frozen, objects = workspace.project.oversampling, workspace.backend.objects
    if frozen is None:
        head = load_head(objects, serving.sha256)
        assert isinstance(head, Head)
        current = serving.findings == workspace.snapshot.training.findings
        findings = evidence.rare_and_known(head, workspace.snapshot.training.labels) if current else []
        if not findings or not len(workspace.population.unread):
            return None, {}
        cutoff = evidence.suspicion_cutoff(_suspicion(head, workspace.population.unread, findings))
        frozen = {"version": serving.version, "findings": findings, "cutoff": cutoff}
    model = versions[frozen["version"] - 1]
    if model.space != workspace.encoder.space or workspace.snapshot.scores_of(model) is None:
        return frozen, {}
    with workspace.backend.database.read() as db:
        image_ids = unweighted_images(db, workspace.project, model.space)
    head = load_head(objects, model.sha256)
    assert isinstance(head, Head)
    scores = _suspicion(head, workspace.embedder.vectors(image_ids), frozen["findings"])
    return frozen, {
        each: evidence.OVERSAMPLING if score > frozen["cutoff"] else 1.0
        for each, score in zip(image_ids, scores, strict=True)
    }


def _suspicion(head: Head, vectors: Vectors, findings: list[int]) -> Floats:
    return evidence.suspicion(head.probabilities(torch.tensor(vectors).float()).numpy(), head, findings)
