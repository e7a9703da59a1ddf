"""Short jobs that a request waits for: predict, compare two versions, report on the test split, export."""

import json
from typing import Any

import numpy as np
from safetensors.numpy import load

from radloop.errors import Invalid
from radloop.rules.jobs.attempt import Attempt
from radloop.rules.models.registry import get_version, list_versions
from radloop.schemas.patients import Split
from radloop.tables.models import ModelVersion
from radloop.tables.projects import Project
from radloop.workflows.models.versions import serving_version
from radloop_worker.jobs.encoder_choice import pixels_for_workers
from radloop_worker.jobs.encoding import open_encoder, pretrained
from radloop_worker.jobs.leaderboard import Leaderboard
from radloop_worker.jobs.model_files import load_head
from radloop_worker.jobs.workspace import Snapshot
from radloop_worker.learning.arrays import Floats
from radloop_worker.learning.errors import LearningError
from radloop_worker.learning.onnx_export import to_onnx


def run_prediction(attempt: Attempt) -> None:
    backend = attempt.backend
    _, model = _subject(attempt)
    previews = load(backend.objects.get(attempt.job.params["object"]))
    vectors = open_encoder(backend, model.encoder).embed(
        [png.tobytes() for png in previews.values()], urgent=True
    )
    head = load_head(backend.objects, model.sha256)
    scores = head.predict(vectors)
    named = [dict(zip(model.findings, row, strict=True)) for row in scores.probabilities.tolist()]
    _answer(
        attempt,
        {
            "thresholds": dict(zip(model.findings, head.thresholds.tolist(), strict=True)),
            "scores": {
                name: {"probabilities": named[at]} | scores.uncertainty_of(at)
                for at, name in enumerate(previews)
            },
        },
    )


def run_comparison(attempt: Attempt) -> None:
    project, model = _subject(attempt)
    _, other = _subject(attempt, "against")
    snapshot = Snapshot(attempt, project)
    ours = _scores(snapshot, model)
    theirs = _scores(snapshot, other)
    comparison = snapshot.describe(snapshot.evaluator.compare(ours[0], theirs[0]), other.version)
    _answer(
        attempt, comparison | {"metrics": snapshot.metrics(*ours), "other_metrics": snapshot.metrics(*theirs)}
    )


def run_promotion(attempt: Attempt) -> None:
    """Whether a version that a person has chosen may serve, and its figures today."""
    project, model = _subject(attempt)
    snapshot = Snapshot(attempt, project)
    with attempt.backend.database.read() as db:
        versions = list_versions(db, project.id)
    leaderboard = Leaderboard(snapshot, versions)
    leaderboard.admit(versions[serving_version(project) - 1])  # it may be an ensemble
    probabilities, thresholds = _scores(snapshot, model)
    _answer(
        attempt,
        {
            "comparison": leaderboard.compare(probabilities),
            "metrics": snapshot.metrics(probabilities, thresholds),
        },
    )


def run_encoder_check(attempt: Attempt) -> None:
    backend = attempt.backend
    name = attempt.job.params["encoder"]
    pixels = attempt.job.params["pixels"] or pixels_for_workers(backend)
    problem = None
    try:
        pretrained(backend, name, pixels)
    except (LearningError, Invalid) as error:
        problem = str(error)
    _answer(attempt, {"problem": problem})


def run_final_report(attempt: Attempt) -> None:
    """The only place where the test split's labels are read."""
    project, model = _subject(attempt)
    snapshot = Snapshot(attempt, project, split=Split.TEST)
    scores = _scores(snapshot, model)
    views = np.array([view or "not stated" for view in snapshot.evaluation_set.views])
    by_view = {
        str(view): snapshot.metrics(*scores, np.flatnonzero(views == view)) for view in np.unique(views)
    }
    _answer(attempt, {"metrics": snapshot.metrics(*scores), "by_view": by_view})


def run_onnx_export(attempt: Attempt) -> None:
    backend = attempt.backend
    project, model = _subject(attempt)
    names = project.names_by_key
    head = load_head(backend.objects, model.sha256)
    about = {
        "findings": [names[key] for key in model.findings],
        "thresholds": head.thresholds.tolist(),
        "encoder": model.encoder,
    }
    onnx = to_onnx(
        open_encoder(backend, model.encoder).encoder,
        head,
        {key: json.dumps(value) for key, value in about.items()},
        of_slabs=project.traits.volumetric,
    )
    backend.objects.put(attempt.job.params["object"], onnx)
    _answer(attempt, {})


def _subject(attempt: Attempt, parameter: str = "version") -> tuple[Project, ModelVersion]:
    job = attempt.job
    with attempt.backend.database.read() as db:
        return db.get_one(Project, job.project_id), get_version(db, job.project_id, job.params[parameter])


def _scores(snapshot: Snapshot, model: ModelVersion) -> tuple[Floats, Floats]:
    return snapshot.workspace_of(model).score_version(model)


def _answer(attempt: Attempt, result: dict[str, Any]) -> None:
    with attempt.backend.database.write() as db:
        attempt.succeed(db, result)
