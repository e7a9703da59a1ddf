"""A zip that is sent while it is written, and ends with a manifest."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from io import RawIOBase
from typing import Any

Member = tuple[str, Iterable[bytes]]


class _Pipe(RawIOBase):
    """Unseekable, which makes `zipfile` write in one pass."""

    def __init__(self) -> None:
        self._waiting = bytearray()

    def write(self, data: Any) -> int:
        self._waiting += data
        return len(data)

    def take(self) -> bytes:
        taken = bytes(self._waiting)
        self._waiting.clear()
        return taken


def zip_with_manifest(members: Iterable[Member], about: Callable[[], dict[str, Any]]) -> Iterator[bytes]:
    """`about` is asked last, when its counts are final. A download that was cut off is no valid zip."""
    pipe = _Pipe()
    files = []
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, pieces in members:
            digest = hashlib.sha256()
            size = 0
            with archive.open(_entry(name), "w", force_zip64=not isinstance(pieces, list)) as member:
                for piece in pieces:
                    member.write(piece)
                    digest.update(piece)
                    size += len(piece)
                    yield pipe.take()
            files.append({"name": name, "bytes": size, "sha256": digest.hexdigest()})
        archive.writestr(_entry("manifest.json"), json.dumps(about() | {"files": files}, indent=1))
    yield pipe.take()


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, datetime.now().astimezone().timetuple()[:6])
    entry.compress_type = zipfile.ZIP_STORED if name.endswith(".png") else zipfile.ZIP_DEFLATED
    entry.external_attr = 0o100644 << 16
    return entry
