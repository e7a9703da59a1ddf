"""Files on their way in, and the unpacking of zips."""

import zipfile
import zlib
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from io import BytesIO
from itertools import islice
from pathlib import PurePosixPath

from radloop.inputs import formats
from radloop.inputs.errors import NotAnImage, Unreadable
from radloop.inputs.limits import MAX_FILE_BYTES, MAX_TABLE_BYTES
from radloop.inputs.volume_headers import with_voxels
from radloop.schemas.images import FileResult, FoundTable, Verdict

MAX_ARCHIVE_BYTES = 8 * 2**30
MAX_ARCHIVE_FILES = 50_000
MAX_ARCHIVE_DEPTH = 2


@dataclass(frozen=True)
class Upload:
    """Holds identifiers, so it lives in memory only and stays out of logs."""

    name: str = field(repr=False)
    data: bytes = field(repr=False)
    patient: str = field(default="", repr=False)
    cohort: str | None = None


def refusal(name: str, error: Unreadable) -> FileResult:
    verdict = Verdict.SKIPPED if isinstance(error, NotAnImage) else Verdict.REJECTED
    return FileResult(file=name, status=verdict, reason=str(error))


def unpack(uploads: Iterable[Upload]) -> Iterator[Upload | FileResult]:
    """Each file, with zips replaced by their members one at a time, or by a verdict."""
    sent = {each.name: each.data for each in uploads} if isinstance(uploads, list) else {}
    for upload in uploads:
        yield from _Unpacker().files(upload, sent.get, depth=0)


def tables_in_zips(uploads: list[Upload]) -> list[FoundTable]:
    """For a page, which cannot look into a zip itself."""
    sent = {upload.name for upload in uploads}
    found = (each for each in unpack(uploads) if isinstance(each, Upload) and each.name not in sent)
    room = MAX_TABLE_BYTES
    tables = []
    for table in islice(
        (each for each in found if formats.named_like_a_table(each.name)), formats.MOST_TABLES
    ):
        if (room := room - len(table.data)) >= 0:
            tables.append(FoundTable(file=table.name, base64=b64encode(table.data).decode()))
    return tables


class _Unpacker:
    """One budget for an upload and every zip inside it."""

    def __init__(self) -> None:
        self._bytes = self._files = 0

    def files(
        self, upload: Upload, other_file: Callable[[str], bytes | None], depth: int
    ) -> Iterator[Upload | FileResult]:
        """`other_file` gives, by its name, one that came in the same request or zip."""
        try:
            is_zip = formats.sniff(upload.data[: formats.HEAD_BYTES]) is formats.Format.ZIP
            if not is_zip or formats.named_like_a_table(upload.name):
                folder = upload.name[: upload.name.rfind("/") + 1]
                yield replace(upload, data=with_voxels(upload.data, lambda name: other_file(folder + name)))
                return
            archive, members = self._open(upload.data, depth)
        except Unreadable as error:
            yield refusal(upload.name, error)
            return
        named = {f"{upload.name}/{member.filename}": member for member in members}

        def other_member(name: str) -> bytes | None:
            return _read(archive, named[name]) if name in named else None

        discs = formats.dicom_discs(PurePosixPath(member.filename) for member in members)
        for member in members:
            name = f"{upload.name}/{member.filename}"
            try:
                data = _read(archive, member)
                on_disc = not discs.isdisjoint(PurePosixPath(member.filename).parents)
                if on_disc and formats.sniff(data[: formats.HEAD_BYTES]) in formats.NOT_FROM_DISCS:
                    raise NotAnImage(formats.ON_A_DICOM_DISC)
            except Unreadable as error:
                yield refusal(name, error)
            else:
                yield from self.files(replace(upload, name=name, data=data), other_member, depth + 1)

    def _open(self, data: bytes, depth: int) -> tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]:
        if depth >= MAX_ARCHIVE_DEPTH:
            raise Unreadable(f"Zips are nested deeper than the limit of {MAX_ARCHIVE_DEPTH}.")
        try:
            archive = zipfile.ZipFile(BytesIO(data))
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise Unreadable("The zip is damaged or cut off.") from error
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        if not members:
            raise NotAnImage("The zip is empty.")
        if {"[Content_Types].xml", "META-INF/MANIFEST.MF", "mimetype"} & set(archive.namelist()):
            raise NotAnImage("It is an office document or a program, not an image.")
        self._files += len(members)
        self._bytes += sum(member.file_size for member in members)
        if self._files > MAX_ARCHIVE_FILES or self._bytes > MAX_ARCHIVE_BYTES:
            raise Unreadable(
                f"The zip expands past the limit of {MAX_ARCHIVE_FILES:,} files or "
                f"{MAX_ARCHIVE_BYTES // 2**30} GiB. Unpack it and use `radloop import`."
            )
        return archive, members


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.file_size > MAX_FILE_BYTES:
        raise Unreadable(f"The file expands past the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    if member.flag_bits & 1:
        raise Unreadable("The zip is protected by a password. Unpack it first.")
    # Only these two can be read with a bound on the output.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unreadable("The zip uses a compression method other than deflate. Unpack it first.")
    try:
        with archive.open(member) as file:
            return file.read(member.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise Unreadable("This part of the zip is damaged.") from error
