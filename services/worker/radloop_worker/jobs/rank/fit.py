"""Step 2: fit a head to labels that have none yet, and compare it with the best versions so far."""

from dataclasses import dataclass, replace

import numpy as np

from radloop.schemas.synthetic import SyntheticTrial
from radloop.tables.models import ModelVersion
from radloop_worker.jobs.encoder_choice import is_provisional
from radloop_worker.jobs.leaderboard import Leaderboard
from radloop_worker.jobs.model_files import save_model
from radloop_worker.jobs.workspace import Snapshot, Workspace
from radloop_worker.learning.evidence import likely_errors
from radloop_worker.learning.fit import Examples, Fit
from radloop_worker.learning.synthetic_trial import run_trial

_MOST_DOUBTS = 200


@dataclass(frozen=True)
class Incumbents:
    """What was in service when the cycle began, less any version that can no longer be run."""

    # Cycles refit a head even while a 3D ensemble serves in its place.
    head: ModelVersion | None
    ensemble: ModelVersion | None
    head_is_pinned: bool


@dataclass(frozen=True)
class Trial:
    """Of the project's synthetic images, against real ones alone and against duplicates."""

    report: SyntheticTrial | None = None
    winner: Fit | None = None
    is_wasting_reads: bool = False


@dataclass(frozen=True)
class Candidate:
    model: ModelVersion
    # Labels that look wrong, as [image id, finding key].
    doubts: list[list[str]]
    trial: Trial


@dataclass(frozen=True)
class Fitted:
    incumbents: Incumbents
    candidates: list[Candidate]
    # Every version in order, with the candidates.
    versions: list[ModelVersion]
    leaderboard: Leaderboard


def fit(wanted: Workspace, versions: list[ModelVersion]) -> Fitted:
    """A new encoder takes over in one step: once every image is embedded, and if it is not worse."""
    snapshot = wanted.snapshot
    incumbents = _incumbents(snapshot, versions)
    fitted = Fitted(incumbents, [], list(versions), Leaderboard(snapshot, versions))
    if not snapshot.training.image_ids:
        return fitted
    current = snapshot.workspace_of(incumbents.head) if incumbents.head else None
    if current is not wanted:
        is_urgent = current is None or is_provisional(current.encoder.description)
        if is_urgent or not wanted.embedder.waiting():
            fitted = _with_candidate(wanted, fitted)
    if current and not successor(fitted):
        # If the new encoder has lost, the one in service must keep up with new images.
        if current is not wanted and not wanted.embedder.waiting():
            current.embedder.embed_for_a_while()
        fitted = _with_candidate(current, fitted)
    return fitted


def successor(fitted: Fitted) -> ModelVersion | None:
    """The new head that takes over: one that is not clearly worse, unless another is pinned."""
    if fitted.incumbents.head_is_pinned:
        return None
    return next((each.model for each in fitted.candidates if not each.model.lost), None)


def _incumbents(snapshot: Snapshot, versions: list[ModelVersion]) -> Incumbents:
    def if_it_runs(model: ModelVersion | None) -> ModelVersion | None:
        return model if model and snapshot.scores_of(model) is not None else None

    learning = snapshot.project.learning
    serving = versions[learning.serving_version - 1] if learning.serving_version else None
    if serving and serving.is_ensemble:
        head = next((each for each in reversed(versions) if not each.is_ensemble and not each.lost), None)
        return Incumbents(if_it_runs(head), if_it_runs(serving), head_is_pinned=False)
    head = if_it_runs(serving)
    return Incumbents(head, None, head_is_pinned=learning.pinned and head is not None)


def _with_candidate(workspace: Workspace, fitted: Fitted) -> Fitted:
    if _is_up_to_date(workspace, fitted):
        return fitted
    candidate = _fit_candidate(workspace, fitted.leaderboard, version=len(fitted.versions) + 1)
    if not candidate.model.lost:
        fitted.leaderboard.admit(candidate.model)
    return replace(
        fitted, candidates=[*fitted.candidates, candidate], versions=[*fitted.versions, candidate.model]
    )


def _is_up_to_date(workspace: Workspace, fitted: Fitted) -> bool:
    """Whether these labels already have a version under this encoder, which can still be run."""
    snapshot = workspace.snapshot
    latest = next((each for each in reversed(fitted.versions) if each.space == workspace.encoder.space), None)
    if latest is None or latest.labels_digest != snapshot.digest:
        return False
    # It did not lose, yet another serves, as after a pin or a change of encoder.
    overtaken = not (latest.lost or latest is fitted.incumbents.head or fitted.incumbents.head_is_pinned)
    return not overtaken and snapshot.scores_of(latest) is not None


def _fit_candidate(workspace: Workspace, leaderboard: Leaderboard, version: int) -> Candidate:
    snapshot = workspace.snapshot
    project = snapshot.project
    training = snapshot.training
    _ = workspace.examples, workspace.evaluation_vectors  # these may embed, which reports its own progress
    snapshot.attempt.report(0.75, f"Fitting the model to {len(training.image_ids):,} images")
    real_fit = workspace.fit()
    trial = _try_synthetic(workspace, real_fit)
    head = (trial.winner or real_fit).head
    synthetic = snapshot.synthetic.images if trial.winner else None
    probabilities = workspace.score(head)
    model = ModelVersion(
        project_id=project.id,
        version=version,
        cycle_id=snapshot.attempt.job.id,
        encoder=workspace.encoder.description,
        space=workspace.encoder.space,
        findings=training.findings,
        seed=project.seed,
        training_labels=len(training.image_ids),
        synthetic_labels=len(synthetic.image_ids) if synthetic else 0,
        remove_drawings=project.settings.remove_drawings,
        labels_digest=snapshot.digest,
        metrics=snapshot.metrics(probabilities, head.thresholds),
        comparison=leaderboard.compare(probabilities),
    )
    model.sha256 = save_model(workspace.backend.objects, model, head, training, synthetic)
    doubts = [
        [str(training.image_ids[image]), training.findings[finding]]
        for image, finding in likely_errors(real_fit, training.labels)[:_MOST_DOUBTS]
    ]
    return Candidate(model, doubts, trial)


def _try_synthetic(workspace: Workspace, real_fit: Fit) -> Trial:
    snapshot = workspace.snapshot
    real = workspace.examples
    synthetic = snapshot.synthetic
    images = snapshot.synthetic.images
    if not images.image_ids:
        return Trial()
    unseen = np.zeros(len(images.image_ids), np.bool_)
    extra = Examples(
        workspace.embedder.vectors(images.image_ids), images.labels, images.patients, unseen, real.task
    )
    trial = run_trial(
        real,
        real_fit,
        extra,
        workspace.population,
        workspace.evaluation_vectors,
        snapshot.evaluator,
        workspace.project.seed,
    )
    report = SyntheticTrial(
        read=synthetic.read,
        unread=len(extra) - synthetic.read,
        against_real=snapshot.describe(trial.against_real),
        against_duplicates=snapshot.describe(trial.against_duplicates),
        won=trial.won,
    )
    return Trial(report, trial.fit if trial.won else None, trial.is_wasting(synthetic.spent))
