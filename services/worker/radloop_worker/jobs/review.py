"""What a cycle reports beside its model: the curve, the gain from selection, a plateau, and oversampling."""

from dataclasses import asdict
from typing import Any
from uuid import UUID

import numpy as np
import torch

from radloop.models.orm import ModelVersion
from radloop.queue.evaluation_draws import unweighted_images
from radloop.queue.schemas import PickReason
from radloop_worker.jobs.model_files import load_head
from radloop_worker.jobs.workspace import Workspace
from radloop_worker.learning import evidence
from radloop_worker.learning.arrays import Floats, Vectors
from radloop_worker.learning.head import Head

_CURVE_POINTS = 20
_SELECTED = (PickReason.UNUSUAL, PickReason.REPRESENTATIVE, PickReason.UNCERTAIN, PickReason.HINT)


def learning_curve(workspace: Workspace, versions: list[ModelVersion]) -> list[dict[str, Any]]:
    """Earlier versions are scored afresh: their own figures came from fewer and other images."""
    versions = [model for model in versions if model.space == workspace.encoder.space]
    shown = np.unique(
        np.linspace(0, len(versions) - 1, min(len(versions), _CURVE_POINTS)).round().astype(int)
    )
    points = []
    for model in (versions[at] for at in shown):
        auc = workspace.snapshot.judge.macro_auc(workspace.score_version(model)[0])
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


def plateau(workspace: Workspace, versions: list[ModelVersion]) -> str | None:
    """Why cycles should pause, if they should."""
    findings = workspace.snapshot.training.findings
    versions = [
        model for model in versions if model.space == workspace.encoder.space and model.findings == findings
    ]
    at = evidence.plateau_reference([model.training_labels for model in versions]) if versions else None
    if at is None or versions[at].training_labels < workspace.project.resumed_at_labels:
        return None
    then, now, judge = versions[at], versions[-1], workspace.snapshot.judge
    comparison = judge.compare(workspace.score_version(now)[0], workspace.score_version(then)[0])
    if not (gain := comparison.difference) or not evidence.is_plateau(comparison, judge):
        return None
    return (
        f"From {then.training_labels:,} to {now.training_labels:,} labels, validation AUC changed by "
        f"{gain.value:+.3f} (95% interval {gain.low:+.3f} to {gain.high:+.3f}). More reads are unlikely to help."
    )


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
        if not findings or not len(workspace.background):
            return None, {}
        cutoff = evidence.suspicion_cutoff(_suspicion(head, workspace.background, findings))
        frozen = {"version": serving.version, "findings": findings, "cutoff": cutoff}
    model = versions[frozen["version"] - 1]
    if model.space != workspace.encoder.space:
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
