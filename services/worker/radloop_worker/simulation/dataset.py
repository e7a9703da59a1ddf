"""A folder of images and a table, read by the same decoder and table reader as an import."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom
from numpy.typing import NDArray

from radloop.errors import Invalid
from radloop.imaging.ct.files import volumes_in
from radloop.imaging.ct.masks import read_volume_mask
from radloop.imaging.ct.preparation import prepare
from radloop.imaging.ct.volume import Volume
from radloop.imaging.dicom import frame_count
from radloop.imaging.radiograph.decode import damage_as_unreadable, decode
from radloop.imaging.radiograph.masks import binary_mask
from radloop.imaging.radiograph.picture import encode_png
from radloop.inputs import formats
from radloop.inputs.errors import Unreadable
from radloop.inputs.names import Miss, image_name, match_names, name_forms
from radloop.inputs.tables.inference import infer_findings
from radloop.inputs.tables.rows import Row
from radloop.inputs.tables.table import read_table
from radloop.inputs.tables.vocabulary import Vocabulary
from radloop.inputs.volume_headers import read_image_file
from radloop.platform.keys import Keys
from radloop.schemas.base import fold
from radloop.schemas.labels import CODES, Answer
from radloop.schemas.projects import TaskType
from radloop.task_types import TASK_RULES, TaskRules
from radloop_worker.learning.arrays import NOT_READ, Floats, Labels

_KEYS = Keys("nothing is stored")


@dataclass(frozen=True)
class Dataset:
    findings: list[str]
    task: TaskType
    previews: list[bytes]
    labels: Labels
    patients: NDArray[np.str_]
    hints: Floats
    masks: list[bytes | None]  # PNGs
    # The previews are then prepared volumes.
    volumes: bool = False

    def __len__(self) -> int:
        return len(self.previews)

    def subset(self, rows: Sequence[int] | NDArray[np.integer]) -> "Dataset":
        at = np.asarray(rows, np.int64)
        return replace(
            self,
            previews=[self.previews[row] for row in at],
            labels=self.labels[at],
            patients=self.patients[at],
            hints=self.hints[at],
            masks=[self.masks[row] for row in at],
        )


def load_dataset(
    folder: Path,
    table_file: Path,
    warn: Callable[[str], None],
    like: Dataset | None = None,
    masks: Path | None = None,
) -> Dataset:
    """The labelled images. A copy of an earlier image is left out, so that none is on both sides of a split."""
    data = table_file.read_bytes()
    findings, task = (like.findings, like.task) if like else infer_findings(data)
    table = read_table(data, Vocabulary(findings, TASK_RULES[task]))
    problems = [f"row {problem.row}: {problem.reason}" for problem in table.problems]
    known = defaultdict(set)
    for path in (folder, *folder.rglob("*")):
        for form in name_forms(path.absolute().as_posix()):
            known[form].add(path)
    # A folder is a series of CT slices. A file of the same name goes first.
    named = {form: {path for path in paths if path.is_file()} or paths for form, paths in known.items()}
    rows = _one_row_each(table.rows, TASK_RULES[task])
    matches = match_names((row.name for row in rows), lambda _: named)
    mask_files = (
        {image_name(path.absolute().as_posix()): path for path in sorted(masks.rglob("*")) if path.is_file()}
        if masks
        else {}
    )
    mask_of = {image: mask_files[name] for name, image in match_names(mask_files, lambda _: named).items()}
    outlines: dict[bytes, bytes] = {}
    found: dict[bytes, tuple[Row, str]] = {}
    paths = [match for match in matches.values() if not isinstance(match, Miss)]
    volumes = 2 * sum(map(_is_volume, paths)) > len(paths)
    for row in rows:
        try:
            if isinstance(match := matches[row.name], Miss):
                raise Unreadable(match.value)
            preview, own_patient, outline = (_volume if volumes else _radiograph)(
                match, mask_of.get(match), warn
            )
        except Unreadable as error:
            problems.append(f"row {row.line.number} ({row.name}): {error}")
            continue
        patient = (
            fold(f"{row.issuer}/{row.patient}") if row.patient else row.group or row.folder or own_patient
        )
        found.setdefault(preview, (row, patient))
        if outline:
            outlines[preview] = outline
    if masks and not mask_of.keys() & set(paths):
        raise Invalid(f"No mask in {masks} has the name of a labelled image.")
    for problem in problems[:10] + [f"and {len(problems) - 10:,} more rows were left out"] * (
        len(problems) > 10
    ):
        warn(f"{table_file.name}, {problem}")
    if not found:
        raise Invalid(f"No row of {table_file} gives a label to an image in {folder}.")
    if not any(row.patient or row.group or row.folder for row in rows):
        warn(
            f"{table_file.name} has no patient column. Images that name no patient themselves each count as one."
        )
    return Dataset(
        findings=findings,
        task=task,
        previews=list(found),
        labels=np.array(
            [
                [CODES.get((row.answers or {}).get(name, ""), NOT_READ) for name in findings]
                for row, _ in found.values()
            ],
            np.int8,
        ),
        patients=np.array([patient for _, patient in found.values()]),
        hints=np.array([row.hint or 0 for row, _ in found.values()], np.float32),
        masks=[outlines.get(preview) for preview in found],
        volumes=volumes,
    )


def _one_row_each(rows: list[Row], rules: TaskRules) -> list[Row]:
    """Of the labelled images. Where several readers give one a row, they vote."""
    rows_of = defaultdict(list)
    for row in rows:
        if row.answers:
            rows_of[row.name].append(row)
    votes = {name: rules.consensus([row.answers or {} for row in theirs]) for name, theirs in rows_of.items()}
    return [
        replace(rows_of[name][0], answers={finding: Answer(answer) for finding, answer in answers.items()})
        for name, answers in votes.items()
    ]


def _is_volume(path: Path) -> bool:
    if path.is_dir():
        return True
    with path.open("rb") as file:
        kind = formats.sniff(file.read(formats.HEAD_BYTES))
    if kind is formats.Format.DICOM:
        with suppress(Unreadable), damage_as_unreadable():
            return frame_count(pydicom.dcmread(path, stop_before_pixels=True, force=True)) > 1
    return kind in formats.VOLUMES


class _Loaded(NamedTuple):
    model_input: bytes
    patient: str
    lung_mask: bytes | None


def _radiograph(path: Path, mask: Path | None, warn: Callable[[str], None]) -> _Loaded:
    if path.is_dir():
        raise Unreadable("It is a folder.")
    decoded = decode(path.name, path.read_bytes(), _KEYS)
    outline = None
    if mask:
        try:
            samples = decode(mask.name, mask.read_bytes(), _KEYS).values
            outline = encode_png(binary_mask(samples, *decoded.picture.levels.shape[::-1]))
        except Unreadable as error:
            warn(f"{mask}: {error}")
    return _Loaded(decoded.picture.preview_png(), str(decoded.header.PatientID), outline)


def _volume(path: Path, mask: Path | None, warn: Callable[[str], None]) -> _Loaded:
    paths = [each for each in (path, *path.rglob("*")) if each.is_file()]
    found = list(
        volumes_in(
            (formats.NumberedFile(at, each.name, read_image_file(each)) for at, each in enumerate(paths)),
            _KEYS,
        )
    )
    volumes = [(volume, patient) for _, volume, patient in found if isinstance(volume, Volume)]
    if len(volumes) != 1:
        causes = [str(error) for _, error, _ in found] or ["The folder is empty."]
        raise Unreadable(f"It holds {len(volumes)} volumes. Name one." if volumes else causes[-1])
    [(volume, patient)], inside = volumes, None
    if mask:
        try:
            inside = read_volume_mask(mask.name, mask.read_bytes(), volume)
        except Unreadable as error:
            warn(f"{mask}: {error}")
    return _Loaded(prepare(volume, inside).to_bytes(), patient or volume.digest.hex(), None)
