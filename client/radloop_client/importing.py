"""Importing files and folders: what `radloop import` does."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from uuid import UUID

from radloop.errors import Invalid
from radloop.inputs import formats
from radloop.inputs.errors import Unreadable
from radloop.inputs.names import Miss, match_names, name_forms
from radloop.inputs.tables.folders import folder_label
from radloop.inputs.tables.table import read_table
from radloop.inputs.tables.vocabulary import Vocabulary
from radloop.schemas.images import FileResult, ImageStatus, Verdict
from radloop.schemas.imports import TableMapping
from radloop.schemas.projects import ProjectOut
from radloop.task_types import TASK_RULES
from radloop_client.client import Client
from radloop_client.connection import ApiError
from radloop_client.file_map import FileMap
from radloop_client.sources import SourceFile, batches

Outcome = tuple[SourceFile, list[FileResult]]
_REQUESTS_AT_ONCE = 2


@dataclass(frozen=True)
class Belonging:
    """It goes up with the images, so that none is used before its patient and cohort are known."""

    patients: dict[str, str] = field(default_factory=dict)  # by file name
    cohort: str | None = None


def import_files(
    client: Client,
    project: ProjectOut,
    files: Sequence[SourceFile],
    belonging: Belonging,
    file_map: FileMap,
    advance: Callable[[int], None],
) -> tuple[list[FileResult], int]:
    """Every verdict, and how many of the files an earlier run had already sent."""
    results: list[FileResult] = []
    pending = []
    for file in files:
        earlier = [] if belonging.cohort else file_map.earlier_results(file)  # they may have gone without one
        results += earlier
        if not earlier:
            pending.append(file)
    advance(len(files) - len(pending))
    for outcomes in _send_all(client, project, pending, belonging):
        file_map.add(outcomes)
        results += [result for _, verdicts in outcomes for result in verdicts]
        advance(len(outcomes))
    file_map.rewrite()
    return results, len(files) - len(pending)


def complete_series(
    client: Client, results: list[FileResult], advance: Callable[[int], None]
) -> list[FileResult]:
    """Have each CT series assembled now. Its slices then take its verdict, if it is a copy or makes no volume."""
    changes: dict[UUID | None, dict[str, object]] = {}
    for image_id, files in Counter(result.image_id for result in results).items():
        image = client.complete(image_id) if image_id else None
        if image and image.status is ImageStatus.UNUSABLE:
            changes[image_id] = {"status": Verdict.REJECTED, "image_id": None, "reason": image.status_reason}
        elif image and image.id != image_id:
            changes[image_id] = {"status": Verdict.DUPLICATE, "image_id": image.id}
        advance(files)
    return [result.model_copy(update=changes.get(result.image_id)) for result in results]


def patients_from_table(
    table: bytes, mapping: TableMapping, project: ProjectOut, files: Sequence[SourceFile]
) -> dict[str, str]:
    """By file name."""
    try:
        rows = [
            row for row in read_table(table, _vocabulary(project), mapping).rows if row.file and row.patient
        ]
    except Invalid:  # the server, which knows the findings' former names, is the judge of that
        return {}
    known = defaultdict(set)
    for file in files:
        for form in name_forms(file.name):
            known[form].add(file.name)
    matches = match_names((row.file for row in rows), lambda _: known)
    # An id with an issuer is left to the table itself, which the server scopes.
    return {
        name: row.patient
        for row in rows
        if not row.issuer and not isinstance(name := matches[row.file], Miss)
    }


def check_folder_labels(project: ProjectOut, files: Sequence[SourceFile]) -> None:
    """A zip passes, since its folders are seen only by the server."""
    vocabulary = _vocabulary(project)
    if not any(folder_label(file.name, vocabulary) or file.path.suffix.lower() == ".zip" for file in files):
        raise Invalid(f"No folder is named after a finding of this project: {', '.join(project.findings)}.")


def _vocabulary(project: ProjectOut) -> Vocabulary:
    return Vocabulary(project.findings, TASK_RULES[project.task])


def _send_all(
    client: Client, project: ProjectOut, files: Sequence[SourceFile], belonging: Belonging
) -> Iterator[list[Outcome]]:
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        running: deque[Future[list[Outcome]]] = deque()
        for batch in batches(files):
            running.append(pool.submit(_send, client, project, batch, belonging))
            if len(running) >= _REQUESTS_AT_ONCE:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _send(
    client: Client, project: ProjectOut, batch: list[SourceFile], belonging: Belonging
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    plain: dict[SourceFile, bytes] = {}
    for file in batch:
        try:
            kind = file.format()
            if kind is None and not formats.named_like_an_image(file.name):
                # It never leaves this machine.
                outcomes.append(_refused(file, Verdict.SKIPPED, formats.why_no_image(file.name)))
            elif file.on_disc and kind in formats.NOT_FROM_DISCS:
                outcomes.append(_refused(file, Verdict.SKIPPED, formats.ON_A_DICOM_DISC))
            elif kind is formats.Format.ZIP:  # alone, since it gets many verdicts
                outcomes += _upload(client, project, {file: file.path.read_bytes()}, belonging)
            else:
                plain[file] = file.read()
        except Unreadable as error:
            outcomes.append(_refused(file, Verdict.REJECTED, str(error)))
        except OSError as error:
            outcomes.append(_refused(file, Verdict.REJECTED, f"It cannot be read: {error.strerror}."))
    return outcomes + (_upload(client, project, plain, belonging) if plain else [])


def _upload(
    client: Client, project: ProjectOut, files: dict[SourceFile, bytes], belonging: Belonging
) -> list[Outcome]:
    parts = [(file.name, data) for file, data in files.items()]
    try:
        ids = [belonging.patients.get(file.name, "") for file in files]
        results = client.upload_images(project.id, parts, ids, cohort=belonging.cohort)
    except ApiError as error:
        if error.status != 413:
            raise
        if len(files) == 1:
            return [
                _refused(next(iter(files)), Verdict.REJECTED, "It is larger than the server's upload limit.")
            ]
        return [
            outcome for file in files for outcome in _upload(client, project, {file: files[file]}, belonging)
        ]
    if len(files) == 1:
        return [(next(iter(files)), results)]
    return [
        (file, [result.model_copy(update={"file": file.name})])
        for file, result in zip(files, results, strict=True)
    ]


def _refused(file: SourceFile, verdict: Verdict, reason: str) -> Outcome:
    return file, [FileResult(file=file.name, status=verdict, reason=reason)]
