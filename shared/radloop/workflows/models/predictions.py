from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

import numpy as np
from safetensors.numpy import save

from radloop.backend import Backend
from radloop.errors import Invalid
from radloop.imaging.ct.files import volumes_in
from radloop.imaging.ct.memory import one_volume
from radloop.imaging.ct.preparation import prepare
from radloop.imaging.errors import Unreadable
from radloop.imaging.limits import MAX_FILE_BYTES
from radloop.imaging.radiograph.decode import decode
from radloop.rules.audit import record
from radloop.rules.images.names import image_name
from radloop.rules.images.uploads import Upload, unpack
from radloop.rules.jobs.waiting import ask_worker, temporary_object
from radloop.schemas.images import FileResult
from radloop.schemas.jobs import JobKind
from radloop.schemas.predictions import Prediction, Predictions
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.importing.volume_masks import read_volume_mask
from radloop.workflows.models.versions import serving_version

Files = Iterable[tuple[int, str, bytes]]
Inputs = Iterator[tuple[list[int], bytes | Unreadable]]


def predict(backend: Backend, project: Project, uploads: Iterable[Upload], *, by: User) -> Predictions:
    """The worker gets only previews, in a temporary object. It and the job's row are gone on return.

    Each slice of a series has its volume's result.
    """
    version = serving_version(project)
    results: list[Prediction] = []

    def files() -> Iterator[tuple[int, str, bytes]]:
        for item in unpack(uploads):
            if isinstance(item, FileResult):
                results.append(Prediction(file=item.file, error=item.reason))
            else:
                results.append(Prediction(file=item.name))
                yield len(results) - 1, item.name, item.data

    previews, members = {}, {}
    for numbers, found in (_volumes if project.is_ct else _radiographs)(backend, project, files()):
        if isinstance(found, Unreadable):
            for number in numbers:
                results[number] = Prediction(file=results[number].file, error=str(found))
        else:
            previews[str(numbers[0])], members[str(numbers[0])] = np.frombuffer(found, np.uint8), numbers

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


def _radiographs(backend: Backend, project: Project, files: Files) -> Inputs:
    for number, name, data in files:
        try:
            yield (
                [number],
                decode(name, data, backend.keys).picture.preview_png(project.settings.remove_drawings),
            )
        except Unreadable as error:
            yield [number], error


def _volumes(backend: Backend, _: Project, files: Files) -> Inputs:
    """A file that is named as the mask of another, or of a folder of slices, is used as its mask."""
    held, size = [], 0
    for file in files:  # a series is known to be whole only at the end
        held.append(file)
        if (size := size + len(file[2])) > 2 * MAX_FILE_BYTES:
            raise Invalid("The request unpacks to more than 2 GiB. Send fewer volumes at a time.")
    unused = {number for number, name, _ in held if image_name(name) != name}
    # By the whole path, less its extension: every patient's folder may hold a `ct.nii.gz`.
    masks = {_stem(image_name(file[1])): file for file in held if file[0] in unused}
    with one_volume():
        for numbers, found, _patient in volumes_in(
            [file for file in held if file[0] not in unused], backend.keys
        ):
            if isinstance(found, Unreadable):
                yield numbers, found
                continue
            path = PurePosixPath(next(name for number, name, _ in held if number == numbers[0]))
            names = (_stem(str(path)), str(path.parent))
            mask = next((masks[name] for name in names if name in masks), None)
            numbers += [mask[0]] if mask else []
            unused -= set(numbers)
            try:
                yield numbers, prepare(found, read_volume_mask(*mask[1:], found) if mask else None).to_bytes()
            except Unreadable as error:
                yield numbers, error
    yield sorted(unused), Unreadable("It is named like a mask, and the request has no volume of that name.")


def _stem(name: str) -> str:
    return name.removesuffix(".gz").removesuffix(".nii")
