"""The `finetune` cycle: train a whole backbone, and offer it to the fast loop if validation says that it is better."""

import copy
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict
from typing import IO
from uuid import UUID

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load, save
from sqlalchemy import select

from radloop.cycles.schemas import CycleResult
from radloop.database.engine import chunks
from radloop.errors import Conflict, NotFound
from radloop.images.orm import Image
from radloop.images.storage import preview_key
from radloop.imaging.picture import decode_png
from radloop.jobs.attempt import Attempt
from radloop.jobs.orm import Job
from radloop.jobs.schemas import ACTIVE
from radloop.patients.splits import fix_labelled_splits
from radloop.projects.orm import Project
from radloop_worker.jobs.choice import wanted_encoder
from radloop_worker.jobs.datasets import LabelledImages, projection_sample
from radloop_worker.jobs.encoding import make_encoder, pretrained
from radloop_worker.jobs.workspace import Snapshot, Workspace
from radloop_worker.learning.backbone import PAPER_NETWORKS, square
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.finetune import PRESETS, FineTuning
from radloop_worker.learning.projection import SAMPLE

_SECONDS_BETWEEN_CHECKPOINTS = 120


def run_finetune(attempt: Attempt) -> None:
    backend, job = attempt.backend, attempt.job
    with attempt.write() as (db, project):
        fix_labelled_splits(db, project.id)
    device = choose_device(backend.settings.device)
    preset = job.params["preset"] or ("gpu" if device.type == "cuda" else "cpu")
    name = PAPER_NETWORKS.get(job.params["network"], project.settings.encoder)
    checkpoint = f"checkpoints/{project.uid.hex}-{job.id}.safetensors"
    try:
        with tempfile.TemporaryFile() as scratch:
            tuning, tuned_on = _train(attempt, project, name, preset, checkpoint, scratch)
        _offer(attempt, project, name, preset, tuning, tuned_on)
    finally:
        with backend.database.read() as db:
            row = db.get_one(Job, job.id)
        if row.state not in ACTIVE or row.attempt == job.attempt:  # else another attempt needs it
            backend.objects.delete(checkpoint)


def _train(
    attempt: Attempt, project: Project, name: str, preset: str, key: str, scratch: IO[bytes]
) -> tuple[FineTuning, list[UUID]]:
    backend, size = attempt.backend, PRESETS[preset]
    state = None
    with suppress(NotFound):
        state = load(backend.objects.get(key))
    # A resumed run keeps to the labels that it began with.
    data = (
        {part: state[part] for part in ("ids", "labels", "patients")}
        if state
        else _tensors(Snapshot(attempt, project).training)
    )
    image_ids = [UUID(bytes=row.numpy().tobytes()) for row in data["ids"]]
    if not image_ids:
        raise Conflict("Fine-tuning needs labelled training images, and there are none yet.")
    backbone = copy.deepcopy(pretrained(backend, name, size.pixels)[0])
    images = _load_images(attempt, image_ids, size.pixels, scratch)
    tuning = FineTuning(
        backbone,
        images,
        data["labels"].numpy(),
        data["patients"].numpy(),
        multiclass=project.multiclass,
        preset=size,
        seed=project.seed,
    )
    if state:
        tuning.restore(state)
    first_step, started = tuning.step, time.monotonic()
    saved_at, reported_at = started, 0.0
    for checked in tuning.run():
        now = time.monotonic()
        if now - reported_at > 1 or checked:
            minutes = (now - started) / (tuning.step - first_step) * (tuning.steps - tuning.step) / 60
            stage = f"Fine-tuning: step {tuning.step:,} of {tuning.steps:,}, at most {minutes:.0f} min to go"
            attempt.report(0.9 * tuning.step / tuning.steps, stage)
            reported_at = now
        if checked or now - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            backend.objects.put(key, save(tuning.state() | data))
            saved_at = now
    return tuning, [
        image_id for image_id, held_out in zip(image_ids, tuning.held_out, strict=True) if not held_out
    ]


def _tensors(training: LabelledImages) -> dict[str, torch.Tensor]:
    return {
        "ids": torch.tensor(training.id_bytes),
        "labels": torch.tensor(training.labels),
        "patients": torch.tensor(training.patients),
    }


def _load_images(
    attempt: Attempt, image_ids: list[UUID], pixels: int, scratch: IO[bytes]
) -> NDArray[np.uint8]:
    """On disk, since a large project's would not fit in memory."""
    images = np.memmap(scratch, np.uint8, "w+", shape=(len(image_ids), pixels, pixels))  # type: ignore[call-overload,unused-ignore]
    for chunk in chunks(enumerate(image_ids), 200):
        attempt.report(0, f"Loading images: {chunk[0][0]:,} of {len(image_ids):,}")
        with attempt.backend.database.read() as db:
            stored = dict(
                db.execute(
                    select(Image.id, Image.storage_id).where(Image.id.in_([each for _, each in chunk]))
                ).all()
            )
        for row, image_id in chunk:
            images[row] = square(
                decode_png(attempt.backend.objects.get(preview_key(stored[image_id]))), pixels
            )
    return np.asarray(images)


def _offer(
    attempt: Attempt, project: Project, name: str, preset: str, tuning: FineTuning, tuned_on: list[UUID]
) -> None:
    """The same head is fitted to the same labels under each encoder, and the two meet on validation."""
    backend = attempt.backend
    attempt.report(0.9, "Comparing it with the encoder in use")
    with attempt.write() as (db, project):
        fix_labelled_splits(db, project.id)
        sample = projection_sample(db, project, SAMPLE)
    previews = [backend.objects.get(preview_key(each)) for each in sample]
    tuned = make_encoder(backend, name, tuning.preset.pixels, previews, tuning.backbone, tuned_on)
    snapshot = Snapshot(attempt, project)
    workspaces = [
        Workspace(snapshot, encoder) for encoder in (tuned, wanted_encoder(attempt, project)) if encoder
    ]
    comparison = snapshot.judge.compare(*(each.score(each.fit().head) for each in workspaces))
    with attempt.write() as (db, project):
        if adopted := comparison.outcome == "better":
            project.encoder, project.paused_because = tuned.description, None
            project.note_change()
        summary = {
            "network": name,
            "preset": preset,
            "steps": tuning.step,
            "history": tuning.history,
            "adopted": adopted,
        }
        result = {
            "fine_tuning": summary,
            "comparison": asdict(comparison),
            "serving_version": project.serving_version,
        }
        attempt.succeed(db, CycleResult.model_validate(result).model_dump(mode="json"))
