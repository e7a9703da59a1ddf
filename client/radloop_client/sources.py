"""Finding the files under the paths that a user names, and sending them in batches."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from radloop.errors import Invalid
from radloop.inputs import formats
from radloop.inputs.limits import MAX_TABLE_BYTES
from radloop.inputs.names import image_name
from radloop.inputs.volume_headers import read_image_file

_FILES_PER_BATCH = 64
_BYTES_PER_BATCH = 64 * 2**20


@dataclass(frozen=True)
class SourceFile:
    path: Path
    name: str  # as the server is told it: the path, from the folder that holds everything
    size: int
    modified: int
    on_disc: bool

    def format(self) -> formats.Format | None:
        with self.path.open("rb") as file:
            return formats.sniff(file.read(formats.HEAD_BYTES))

    def read(self) -> bytes:
        return read_image_file(self.path)


def find_files(paths: Sequence[Path]) -> list[SourceFile]:
    """Every regular file, in a steady order. Links are followed, and each folder is entered once."""
    roots = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (resolving would lose a link's name)
    if missing := [path for path in paths if not path.exists()]:
        raise Invalid(f"There is no file or folder {missing[0]}.")
    base = Path(os.path.commonpath([root if root.is_dir() else root.parent for root in roots])).parent
    entered: set[Path] = set()
    found = dict.fromkeys(file for root in roots for file in _walk(root, entered))
    discs = formats.dicom_discs(found)
    files = []
    for path in found:
        status = path.stat()
        name = os.fsencode(path.relative_to(base).as_posix()).decode(errors="replace")
        files.append(
            SourceFile(path, name, status.st_size, status.st_mtime_ns, not discs.isdisjoint(path.parents))
        )
    return files


def batches(files: Sequence[SourceFile]) -> Iterator[list[SourceFile]]:
    batch: list[SourceFile] = []
    for file in files:
        if batch and (
            len(batch) >= _FILES_PER_BATCH or sum(f.size for f in batch) + file.size > _BYTES_PER_BATCH
        ):
            yield batch
            batch = []
        batch.append(file)
    if batch:
        yield batch


def by_series(files: Sequence[SourceFile]) -> Iterator[list[SourceFile]]:
    """For predictions on CT, which need all of a series, and its mask, in one request."""
    import pydicom  # slow to import

    series: dict[object, list[SourceFile]] = {}
    for file in files:
        key = None
        if file.format() is formats.Format.DICOM:
            with suppress(Exception):  # the server will say what is wrong with it
                key = pydicom.dcmread(file.path, stop_before_pixels=True, force=True).SeriesInstanceUID
        series.setdefault(str(key) if key else image_name(file.name).removesuffix(".gz"), []).append(file)
    for found in [each for each in series.values() if each[0].format() is formats.Format.DICOM]:
        found += series.pop(f"{PurePosixPath(found[0].name).parent}.nii", [])
    yield from series.values()


def _walk(path: Path, entered: set[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and path.resolve() not in entered:
        entered.add(path.resolve())
        for child in sorted(path.iterdir()):
            yield from _walk(child, entered)


def tables_among(files: Sequence[SourceFile]) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file that may be a table, also within zips. Sidecars, being many, come last."""
    named = [file for file in files if formats.named_like_a_table(file.name) and file.size <= MAX_TABLE_BYTES]
    named.sort(key=lambda file: file.path.suffix.lower() in (".json", ".xml", ".txt"))
    for file in named[: formats.MOST_TABLES]:
        with suppress(OSError):
            yield file.name, file.path.read_bytes()
    for file in (each for each in files if each.path.suffix.lower() == ".zip"):
        with (
            suppress(OSError, RuntimeError, zipfile.BadZipFile, zlib.error),
            zipfile.ZipFile(file.path) as archive,
        ):
            inside = [each for each in archive.infolist() if formats.named_like_a_table(each.filename)]
            for member in inside[: formats.MOST_TABLES]:
                if member.file_size <= MAX_TABLE_BYTES:
                    yield f"{file.name}/{member.filename}", archive.read(member)
