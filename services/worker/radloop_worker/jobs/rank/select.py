"""Step 4: score every embedded image, and pick the next batch."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

import numpy as np

from radloop.rules.embeddings.shards import by_shard
from radloop.rules.models.scores import UNCERTAINTY, save_scores
from radloop.rules.queue.batches import Pick
from radloop.schemas.queue import PickReason
from radloop.tables.models import ModelVersion
from radloop_worker.jobs.model_files import load_head
from radloop_worker.jobs.rank.promote import Promoted, knows_every_finding
from radloop_worker.jobs.workspace import Snapshot, Workspace
from radloop_worker.learning.head import Head, Scores
from radloop_worker.learning.strategies import STRATEGIES, choose, disagreement
from radloop_worker.learning.strategies.batch import Pool
from radloop_worker.learning.strategies.mixing import with_random_share
from radloop_worker.learning.strategies.shortlist import shortlist

# Beyond the batch, since readers go on taking images while it is worked out.
_SPARE_PICKS = 10


@dataclass(frozen=True)
class Selection:
    picks: list[Pick]
    # Of the version that serves, if any does.
    scores_key: str | None
    metrics: dict[str, Any] | None


def select(wanted: Workspace, promoted: Promoted, batch_size: int) -> Selection:
    snapshot = wanted.snapshot
    snapshot.attempt.report(0.85, "Ranking the pool")
    serving = promoted.serving
    picker = _picking_model(snapshot, promoted)
    scores = {model: _score_all(snapshot.workspace_of(model), model) for model in {serving, picker} if model}
    workspace = snapshot.workspace_of(picker) if picker else wanted
    picks = _pick(workspace, picker, scores[picker] if picker else None, batch_size + _SPARE_PICKS)
    if not serving:
        return Selection(picks, scores_key=None, metrics=None)
    workspace = snapshot.workspace_of(serving)
    metrics = snapshot.metrics(*workspace.score_version(serving))
    return Selection(picks, _store_scores(workspace, serving, scores[serving]), metrics)


def _picking_model(snapshot: Snapshot, promoted: Promoted) -> ModelVersion | None:
    """Under `auto`, an ensemble's disagreement picks, whether it serves or not."""
    ensemble = promoted.latest_ensemble
    if (
        ensemble
        and snapshot.project.settings.strategy == "auto"
        and len(snapshot.workspace_of(ensemble).embedded.pool)
        and knows_every_finding(ensemble, snapshot.training.findings)
    ):
        return ensemble
    return promoted.head


def _score_all(workspace: Workspace, model: ModelVersion) -> Scores:
    images = workspace.embedded
    objects = workspace.backend.objects
    head = load_head(objects, model.sha256)
    scores = Scores.empty(len(images.places), len(model.findings))
    with workspace.embedder.reading_shards():
        for indices, vectors in by_shard(objects, workspace.encoder.space, images.places):
            scores[indices] = head.predict(vectors)
    return scores


def _store_scores(workspace: Workspace, model: ModelVersion, scores: Scores) -> str:
    columns = dict(zip(model.findings, scores.probabilities.T, strict=True))
    columns[UNCERTAINTY] = scores.informativeness.mean(1)
    return save_scores(workspace.backend.objects, workspace.embedded.image_ids, columns)


def _pick(workspace: Workspace, model: ModelVersion | None, scores: Scores | None, count: int) -> list[Pick]:
    """Without a model, a strategy has the vectors alone to go by."""
    images = workspace.embedded
    head = load_head(workspace.backend.objects, model.sha256) if model else None
    rows, sampled = shortlist(images.pool, images.hints, scores, count)
    known = workspace.examples
    pool = Pool(
        vectors=workspace.vectors_at(rows),
        patients=images.patients[rows],
        hints=images.hints[rows],
        uniform=sampled,
        labelled=known.vectors,
        labels=known.labels,
        head=head if isinstance(head, Head) else None,
        scores=scores[rows] if scores else None,
    )
    name = workspace.project.settings.strategy
    strategy = STRATEGIES[name] if name == "auto" else with_random_share(STRATEGIES[name])
    if model and model.is_ensemble:
        strategy = with_random_share(disagreement.pick)
    rng = np.random.default_rng([workspace.project.seed, workspace.snapshot.attempt.job.id])
    return [
        Pick(
            UUID(bytes=images.image_ids[rows[index]].tobytes()),
            PickReason(reason),
            scores=pool.scores.uncertainty_of(index) if pool.scores else None,
        )
        for index, reason in choose(strategy, pool, count, rng).items()
    ]
