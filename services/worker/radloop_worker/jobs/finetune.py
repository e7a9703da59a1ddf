"""The `finetune` cycle: train a whole backbone, and offer it to the fast loop if validation says that it is better."""

import copy
from dataclasses import replace
from uuid import UUID

from radloop.errors import Conflict
from radloop.rules.jobs.attempt import Attempt
from radloop.rules.patients.splits import fix_labelled_splits
from radloop.schemas.cycles import CycleResult
from radloop.tables.projects import Project
from radloop_worker.jobs.datasets import projection_sample
from radloop_worker.jobs.encoder_choice import wanted_encoder
from radloop_worker.jobs.encoding import make_encoder, pretrained
from radloop_worker.jobs.films import load_previews, load_squares
from radloop_worker.jobs.long_runs import (
    Checkpoint,
    ProgressReporter,
    checkpoint,
    chosen_preset,
    pack_labels,
    smaller,
    unpack_ids,
)
from radloop_worker.jobs.workspace import Snapshot, Workspace
from radloop_worker.learning.backbone import PAPER_NETWORKS
from radloop_worker.learning.finetune import PRESETS, FineTuning
from radloop_worker.learning.projection import SAMPLE
from radloop_worker.learning.task_types import TASK_TYPES


def run_finetune(attempt: Attempt) -> None:
    with attempt.write() as (db, project):
        fix_labelled_splits(db, project.id)
    preset = chosen_preset(attempt)
    name = PAPER_NETWORKS.get(attempt.job.params["network"], project.settings.encoder)
    training = Snapshot(attempt, project).training
    with checkpoint(attempt, project, pack_labels(training)) as saved:
        _offer(attempt, name, preset, *_train(attempt, project, name, preset, saved))


def _train(
    attempt: Attempt, project: Project, name: str, preset: str, saved: Checkpoint
) -> tuple[FineTuning, list[UUID]]:
    size = PRESETS[preset]
    image_ids = unpack_ids(saved.data["ids"])
    size = replace(size, batch=smaller(attempt, size.batch))
    if not image_ids:
        raise Conflict("Fine-tuning needs labelled training images, and there are none yet.")
    tuning = FineTuning(
        copy.deepcopy(pretrained(attempt.backend, name, size.pixels)[0]),
        load_squares(attempt, project, image_ids, size.pixels),
        saved.data["labels"].numpy(),
        saved.data["patients"].numpy(),
        task=TASK_TYPES[project.task],
        preset=size,
        seed=project.seed,
    )
    saved.train(tuning, ProgressReporter(attempt), lambda done: 0.9 * done)
    return tuning, [
        image_id
        for image_id, set_aside in zip(image_ids, tuning.early_stopping_set, strict=True)
        if not set_aside
    ]


def _offer(attempt: Attempt, name: str, preset: str, tuning: FineTuning, tuned_on: list[UUID]) -> None:
    """The same head is fitted to the same labels under each encoder, and the two meet on validation."""
    backend = attempt.backend
    attempt.report(0.9, "Comparing it with the encoder in use")
    with attempt.write() as (db, project):
        fix_labelled_splits(db, project.id)
        sample = projection_sample(db, project, SAMPLE)
    previews = load_previews(attempt, sample, project.settings.remove_drawings)
    tuned = make_encoder(backend, name, tuning.preset.pixels, previews, tuning.backbone, tuned_on)
    snapshot = Snapshot(attempt, project)
    workspaces = [
        Workspace(snapshot, encoder) for encoder in (tuned, wanted_encoder(attempt, project)) if encoder
    ]
    comparison = snapshot.evaluator.compare(*(each.score(each.fit().head) for each in workspaces))
    with attempt.write() as (db, project):
        if adopted := comparison.outcome == "better":
            project.learning.encoder = tuned.description
            project.learning.paused_because = None
            project.note_change()
        summary = {
            "network": name,
            "preset": preset,
            "steps": tuning.steps_checked,
            "history": tuning.history,
            "adopted": adopted,
        }
        result = {
            "fine_tuning": summary,
            "comparison": snapshot.describe(comparison),
            "serving_version": project.learning.serving_version,
        }
        attempt.succeed(db, CycleResult.model_validate(result).model_dump(mode="json"))
