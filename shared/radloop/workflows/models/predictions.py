from collections.abc import Iterable, Iterator

import numpy as np
from safetensors.numpy import save

from radloop.backend import Backend
from radloop.inputs.errors import Unreadable
from radloop.inputs.formats import NumberedFile
from radloop.rules.audit import record
from radloop.rules.images.uploads import Upload, unpack
from radloop.rules.jobs.waiting import ask_worker, temporary_object
from radloop.schemas.images import FileResult
from radloop.schemas.jobs import JobKind
from radloop.schemas.predictions import Prediction, Predictions
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.modalities import HANDLERS
from radloop.workflows.models.versions import serving_version


def predict(backend: Backend, project: Project, uploads: Iterable[Upload], *, by: User) -> Predictions:
    """The worker gets only previews, in a temporary object. It and the job's row are gone on return.

    Each slice of a series has its volume's result.
    """
    version = serving_version(project)
    results: list[Prediction] = []

    def files() -> Iterator[NumberedFile]:
        for item in unpack(uploads):
            if isinstance(item, FileResult):
                results.append(Prediction(file=item.file, error=item.reason))
            else:
                results.append(Prediction(file=item.name))
                yield NumberedFile(len(results) - 1, item.name, item.data)

    previews = {}
    members = {}
    for numbers, found in HANDLERS[project.modality].model_inputs(backend, project, files()):
        if isinstance(found, Unreadable):
            for number in numbers:
                results[number] = Prediction(file=results[number].file, error=str(found))
        else:
            previews[str(numbers[0])] = np.frombuffer(found, np.uint8)
            members[str(numbers[0])] = numbers

    def named(by_key: dict[str, float]) -> dict[str, float]:
        return {finding.name: by_key[finding.key] for finding in project.findings if finding.key in by_key}

    thresholds: dict[str, float] = {}
    if previews:
        with backend.database.write() as db:
            record(db, by, "predict", project_id=project.id, version=version, images=len(previews))
        with temporary_object(backend) as key:
            backend.objects.put(key, save(previews))
            answer = ask_worker(backend, project.id, JobKind.PREDICTION, version=version, object=key)
        thresholds = named(answer["thresholds"])
        for index, scores in answer["scores"].items():
            scores["probabilities"] = named(scores["probabilities"])
            for number in members[index]:
                results[number] = Prediction(file=results[number].file, **scores)
    return Predictions(model_version=version, thresholds=thresholds, results=results)
