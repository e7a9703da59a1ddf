from collections.abc import Iterable

import numpy as np
from safetensors.numpy import save

from radloop.audit.log import record
from radloop.backend import Backend
from radloop.images.schemas import FileResult
from radloop.images.uploads import Upload, unpack
from radloop.imaging.decode import decode
from radloop.imaging.errors import Unreadable
from radloop.jobs.schemas import JobKind
from radloop.jobs.waiting import ask_worker, temporary_object
from radloop.models.service import serving_version
from radloop.predictions.schemas import Prediction, Predictions
from radloop.projects.orm import Project
from radloop.users.orm import User


def predict(backend: Backend, project: Project, uploads: Iterable[Upload], *, by: User) -> Predictions:
    """The worker gets only previews, in a temporary object. It and the job's row are gone on return."""
    version = serving_version(project)
    results, previews = [], {}
    for item in unpack(uploads):
        if isinstance(item, FileResult):
            results.append(Prediction(file=item.file, error=item.reason))
            continue
        try:
            preview = decode(item.name, item.data, backend.keys).picture.preview_png(
                project.settings.remove_drawings
            )
        except Unreadable as error:
            results.append(Prediction(file=item.name, error=str(error)))
        else:
            previews[str(len(results))] = np.frombuffer(preview, np.uint8)
            results.append(Prediction(file=item.name))
    if previews:
        with backend.database.write() as db:
            record(db, by, "predict", project_id=project.id, version=version, images=len(previews))
        with temporary_object(backend) as key:
            backend.objects.put(key, save(previews))
            answers = ask_worker(backend, project.id, JobKind.PREDICTION, version=version, object=key)
        for index, scores in answers.items():
            by_key = scores.pop("probabilities")
            named = {
                finding.name: by_key[finding.key] for finding in project.findings if finding.key in by_key
            }
            results[int(index)] = Prediction(file=results[int(index)].file, probabilities=named, **scores)
    return Predictions(model_version=version, results=results)
