"""A folder of images and a table, read by the same decoder and table reader as an import."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radloop.errors import Invalid
from radloop.images.names import Miss, match_names, name_forms
from radloop.imaging.decode import decode
from radloop.imaging.errors import Unreadable
from radloop.imaging.picture import encode_png
from radloop.keys import Keys
from radloop.labels.inference import infer_findings
from radloop.labels.schemas import CODES
from radloop.labels.table import Row, read_table
from radloop.masks.service import binary_mask, image_name
from radloop.schema import fold
from radloop_worker.learning.arrays import NOT_READ, Floats, Labels

_KEYS = Keys("nothing is stored")


@dataclass(frozen=True)
class Dataset:
    findings: list[str]
    multiclass: bool
    previews: list[bytes]
    labels: Labels
    patients: NDArray[np.str_]
    hints: Floats
    masks: list[bytes | None]  # PNGs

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
    findings, multiclass = (like.findings, like.multiclass) if like else infer_findings(data)
    table = read_table(data, findings, multiclass=multiclass)
    problems = [f"row {problem.row}: {problem.reason}" for problem in table.problems]
    known = defaultdict(set)
    for path in folder.rglob("*"):
        if path.is_file():
            for form in name_forms(path.absolute().as_posix()):
                known[form].add(path)
    rows = [row for row in table.rows if row.answers]
    matches = match_names((row.file for row in rows), lambda _: known)
    mask_files = (
        {image_name(path.absolute().as_posix()): path for path in sorted(masks.rglob("*")) if path.is_file()}
        if masks
        else {}
    )
    mask_of = {image: mask_files[name] for name, image in match_names(mask_files, lambda _: known).items()}
    outlines: dict[bytes, bytes] = {}
    found: dict[bytes, tuple[Row, str]] = {}
    for row in rows:
        try:
            if isinstance(match := matches[row.file], Miss):
                raise Unreadable(match.value)
            decoded = decode(match.name, match.read_bytes(), _KEYS)
        except Unreadable as error:
            problems.append(f"row {row.number} ({row.file}): {error}")
            continue
        patient = fold(f"{row.issuer}/{row.patient}") if row.patient else str(decoded.header.PatientID)
        found.setdefault(preview := decoded.picture.preview_png(), (row, patient))
        if mask := mask_of.get(match):
            try:
                levels = decode(mask.name, mask.read_bytes(), _KEYS).picture.levels
                outlines[preview] = encode_png(binary_mask(levels, *decoded.picture.levels.shape[::-1]))
            except Unreadable as error:
                warn(f"{mask}: {error}")
    if masks and not outlines:
        raise Invalid(f"No mask in {masks} has the name of a labelled image.")
    for problem in problems[:10] + [f"and {len(problems) - 10:,} more rows were left out"] * (
        len(problems) > 10
    ):
        warn(f"{table_file.name}, {problem}")
    if not found:
        raise Invalid(f"No row of {table_file} gives a label to an image in {folder}.")
    if not any(row.patient for row in rows):
        warn(
            f"{table_file.name} has no patient column. Images that name no patient themselves each count as one."
        )
    return Dataset(
        findings=findings,
        multiclass=multiclass,
        previews=list(found),
        labels=np.array(
            [
                [CODES.get(row.answers.get(name, ""), NOT_READ) for name in findings]
                for row, _ in found.values()
            ],
            np.int8,
        ),
        patients=np.array([patient for _, patient in found.values()]),
        hints=np.array([row.hint or 0 for row, _ in found.values()], np.float32),
        masks=[outlines.get(preview) for preview in found],
    )
