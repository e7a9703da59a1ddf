import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Any
from uuid import uuid4

import numpy as np
from safetensors.numpy import save
from sqlalchemy import delete, select

from radloop.audit.log import record
from radloop.backend import Backend
from radloop.database.base import utcnow
from radloop.errors import Conflict, Unavailable
from radloop.images.schemas import FileResult
from radloop.images.uploads import Upload, unpack
from radloop.imaging.decode import decode
from radloop.imaging.errors import Unreadable
from radloop.jobs import lifecycle
from radloop.jobs.orm import Job
from radloop.jobs.schemas import JobKind, JobQueue, JobState
from radloop.predictions.schemas import Prediction, Predictions
from radloop.projects.orm import Project
from radloop.users.orm import User

TEMPORARY = "temporary"


def predict(backend: Backend, project: Project, uploads: Iterable[Upload], *, by: User) -> Predictions:
    """The worker gets only previews, in a temporary object. It and the job's row are gone on return."""
    if project.serving_version is None:
        raise Conflict(
            "The project has no model yet. It gets one from the first cycle after some images are read."
        )
    results, previews = [], {}
    for item in unpack(uploads):
        if isinstance(item, FileResult):
            results.append(Prediction(file=item.file, error=item.reason))
            continue
        try:
            preview = decode(item.name, item.data, backend.keys).picture.preview_png()
        except Unreadable as error:
            results.append(Prediction(file=item.name, error=str(error)))
        else:
            previews[str(len(results))] = np.frombuffer(preview, np.uint8)
            results.append(Prediction(file=item.name))
    if previews:
        for index, scores in _run(backend, project, save(previews), by).items():
            by_key = scores.pop("probabilities")
            named = {
                finding.name: by_key[finding.key] for finding in project.findings if finding.key in by_key
            }
            results[int(index)] = Prediction(file=results[int(index)].file, probabilities=named, **scores)
    return Predictions(model_version=project.serving_version, results=results)


def sweep(backend: Backend) -> None:
    """Clear away what an API process left behind by dying while it waited."""
    before = utcnow() - timedelta(seconds=2 * backend.settings.predict_timeout_seconds)
    for key, written in list(backend.objects.list(TEMPORARY)):
        if written < before:
            backend.objects.delete(key)
    with backend.database.write() as db:
        db.execute(delete(Job).where(Job.kind == JobKind.PREDICTION, Job.created_at < before))


def _run(backend: Backend, project: Project, previews: bytes, by: User) -> dict[str, Any]:
    key, job = f"{TEMPORARY}/{uuid4().hex}", None
    try:
        backend.objects.put(key, previews)
        with backend.database.write() as db:
            params = {"object": key, "version": project.serving_version}
            job = lifecycle.submit(
                db, backend.broker, project.id, JobKind.PREDICTION, JobQueue.PREDICT, params
            )
            record(db, by, "predict", project_id=project.id, version=project.serving_version)
        return _wait(backend, job.id)
    finally:
        backend.objects.delete(key)
        if job:
            with backend.database.write() as db:
                db.execute(delete(Job).where(Job.id == job.id))


def _wait(backend: Backend, job_id: int) -> dict[str, Any]:
    start = time.monotonic()
    while (waited := time.monotonic() - start) < backend.settings.predict_timeout_seconds:
        time.sleep(min(0.01 + waited / 50, 0.25))
        with backend.database.read() as db:
            state, result, error = db.execute(
                select(Job.state, Job.result, Job.error).where(Job.id == job_id)
            ).one()
        if result is not None:
            return result
        if state is JobState.FAILED:
            raise Unavailable(f"The prediction failed: {error}")
    raise Unavailable(
        "No worker finished the prediction in time. Check that one is running, or send fewer files."
    )
