"""The `finetune` cycle of a CT project: train the 3D ensemble, and hand it to the next `rank` cycle."""

from dataclasses import replace
from uuid import UUID

import numpy as np

from radloop.errors import Conflict
from radloop.rules.jobs.attempt import Attempt
from radloop.rules.patients.splits import fix_labelled_splits
from radloop.schemas.cycles import CycleResult
from radloop.tables.models import ModelVersion
from radloop.tables.projects import Project
from radloop_worker.jobs.datasets import LabelledImages
from radloop_worker.jobs.encoder_choice import wanted_encoder
from radloop_worker.jobs.encoding import store_ensemble
from radloop_worker.jobs.films import each_volume, scratch_array
from radloop_worker.jobs.long_runs import (
    Checkpoint,
    ProgressReporter,
    checkpoint,
    chosen_preset,
    pack_labels,
    smaller,
    unpack_ids,
)
from radloop_worker.jobs.model_files import save_model
from radloop_worker.jobs.workspace import Snapshot, Workspace
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.task_types import TASK_TYPES
from radloop_worker.learning.volumes.framing import cube, field_of
from radloop_worker.learning.volumes.networks import Layout
from radloop_worker.learning.volumes.presets import PRESETS, Preset
from radloop_worker.learning.volumes.training import EnsembleTraining

_TRAINING_SHARE = 0.9  # of the progress


def run_ensemble(attempt: Attempt) -> None:
    with attempt.write() as (db, project):
        fix_labelled_splits(db, project.id)
    preset = chosen_preset(attempt)
    snapshot = Snapshot(attempt, project)
    if not snapshot.training.image_ids:
        raise Conflict("The 3D ensemble needs labelled training volumes, and there are none yet.")
    with checkpoint(attempt, project, pack_labels(snapshot.training)) as saved:
        image_ids = unpack_ids(saved.data["ids"])
        size = replace(PRESETS[preset], at_once=attempt.job.params["at_once"] or PRESETS[preset].at_once)
        training = _train(attempt, project, size, image_ids, saved)
        attempt.report(_TRAINING_SHARE, "Comparing it with the slice model")
        trained_on = LabelledImages(
            image_ids,
            saved.data["patients"].numpy(),
            training.labels,
            snapshot.training.findings,
            [],
            [],
            np.zeros(0, np.float32),
        )
        _offer(snapshot, training, trained_on, preset)


def _train(
    attempt: Attempt, project: Project, preset: Preset, image_ids: list[UUID], saved: Checkpoint
) -> EnsembleTraining:
    shapes, cut_out = zip(
        *((each.values.shape, each.cut_out) for each in each_volume(attempt, image_ids)), strict=True
    )
    layout = Layout.of(preset, field_of(shapes), len(project.findings))
    cubes = scratch_array(len(image_ids), *[layout.sides[0]] * 3)
    for at, volume in enumerate(each_volume(attempt, image_ids)):
        cubes[at] = cube(volume.values, layout.field, layout.sides[0])
    training = EnsembleTraining(
        cubes,
        saved.data["labels"].numpy(),
        saved.data["patients"].numpy(),
        layout,
        # Only now, so that a retry trains the same networks.
        replace(preset, at_once=smaller(attempt, preset.at_once)),
        choose_device(attempt.backend.settings.device),
        project.seed,
        task=TASK_TYPES[project.task],
        may_mirror=all(cut_out),
    )
    saved.train(training, ProgressReporter(attempt), lambda done: _TRAINING_SHARE * done)
    return training


def _offer(snapshot: Snapshot, training: EnsembleTraining, trained_on: LabelledImages, preset: str) -> None:
    attempt = snapshot.attempt
    project = snapshot.project
    vote = training.vote()
    encoder = store_ensemble(attempt.backend, training.model, preset)
    probabilities = Workspace(snapshot, encoder).score(vote)
    fields = {
        "cycle_id": attempt.job.id,
        "encoder": encoder.description,
        "space": encoder.space,
        "findings": trained_on.findings,
        "seed": project.seed,
        "training_labels": len(trained_on.image_ids),
        "synthetic_labels": 0,
        "remove_drawings": project.settings.remove_drawings,
        "labels_digest": trained_on.digest,
        "metrics": snapshot.metrics(probabilities, vote.thresholds),
    }
    fields["sha256"] = save_model(attempt.backend.objects, ModelVersion(**fields), vote, trained_on, None)
    if not (rival := wanted_encoder(attempt, project)):
        raise Conflict("The project has no training images any more.")
    slices = Workspace(snapshot, rival)
    comparison = snapshot.evaluator.compare(probabilities, slices.score(slices.fit().head))
    with attempt.write() as (db, project):
        project.learning.ensemble = fields
        project.learning.paused_because = None
        project.note_change()
        summary = {
            "network": encoder.description["name"],
            "preset": preset,
            "steps": training.step,
            "history": [],
        }
        result = {
            "fine_tuning": summary | {"adopted": comparison.is_ahead},
            "comparison": snapshot.describe(comparison),
            "serving_version": project.learning.serving_version,
        }
        attempt.succeed(db, CycleResult.model_validate(result).model_dump(mode="json"))
