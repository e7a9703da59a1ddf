"""Scoring every embedded image, and picking the next batch."""

from uuid import UUID

import numpy as np

from radloop.rules.embeddings.shards import by_shard
from radloop.rules.models.scores import UNCERTAINTY, save_scores
from radloop.rules.queue.batches import Pick
from radloop.schemas.queue import PickReason
from radloop.tables.models import ModelVersion
from radloop_worker.jobs.model_files import load_head
from radloop_worker.jobs.workspace import Workspace
from radloop_worker.learning.head import Head, Scores
from radloop_worker.learning.strategies import STRATEGIES, choose, disagreement
from radloop_worker.learning.strategies.batch import Pool
from radloop_worker.learning.strategies.mixing import with_random_share
from radloop_worker.learning.strategies.shortlist import shortlist


def score_all(workspace: Workspace, model: ModelVersion) -> Scores:
    images, objects = workspace.embedded, workspace.backend.objects
    head, scores = load_head(objects, model.sha256), Scores.empty(len(images.places), len(model.findings))
    with workspace.embedder.reading_shards():
        for indices, vectors in by_shard(objects, workspace.encoder.space, images.places):
            scores[indices] = head.predict(vectors)
    return scores


def store_scores(workspace: Workspace, model: ModelVersion, scores: Scores) -> str:
    columns = dict(zip(model.findings, scores.probabilities.T, strict=True))
    columns[UNCERTAINTY] = scores.informativeness.mean(1)
    return save_scores(workspace.backend.objects, workspace.embedded.image_ids, columns)


def rank(
    workspace: Workspace, model: ModelVersion | None, scores: Scores | None, count: int, seed: list[int]
) -> list[Pick]:
    """Without a model, a strategy has the vectors alone to go by."""
    images, head = workspace.embedded, load_head(workspace.backend.objects, model.sha256) if model else None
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
    return [
        Pick(
            UUID(bytes=images.image_ids[rows[index]].tobytes()),
            PickReason(reason),
            scores=pool.scores.uncertainty_of(index) if pool.scores else None,
        )
        for index, reason in choose(strategy, pool, count, np.random.default_rng(seed)).items()
    ]
