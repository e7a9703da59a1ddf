"""A backup's file: a tar that is written and read in one pass, so that it can go through a pipe.

Its last member holds a SHA-256 over the name and content of every member before it.
"""

import hashlib
import tarfile
import time
from collections.abc import Iterator
from io import BytesIO
from typing import IO

from radloop.errors import Invalid

ABOUT = "radloop.json"
KEY = "secret.key"
TABLES = "tables/"
OBJECTS = "objects/"
_END = "checksum"
_BUFFER = 2**16


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self._tar = tarfile.open(fileobj=file, mode="w|", bufsize=_BUFFER)  # noqa: SIM115
        self._tar.copybufsize = _BUFFER  # type: ignore[attr-defined]
        self._digest = hashlib.sha256()

    def add(self, name: str, data: bytes) -> None:
        entry = tarfile.TarInfo(name)
        entry.size = len(data)
        entry.mode = 0o600
        entry.mtime = int(time.time())
        self._tar.addfile(entry, BytesIO(data))
        self._tar.members.clear()  # type: ignore[attr-defined]  # or memory would grow with every object
        self._digest.update(_fingerprint(name, data))

    def finish(self) -> None:
        self.add(_END, self._digest.hexdigest().encode())
        self._tar.close()


def members(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """Starting with `ABOUT`. Trust nothing that it has given until it ends without an error."""
    digest = hashlib.sha256()
    begun = False
    try:
        with tarfile.open(fileobj=file, mode="r|*", bufsize=_BUFFER) as tar:
            while (entry := tar.next()) and (begun := begun or entry.name == ABOUT):
                content = tar.extractfile(entry) if entry.isfile() else None
                if content is None or {"", ".."} & set(entry.name.split("/")):
                    break
                data = b"".join(iter(lambda: content.read(_BUFFER), b""))  # noqa: B023
                if entry.name == _END:
                    if data == digest.hexdigest().encode():
                        return
                    break
                digest.update(_fingerprint(entry.name, data))
                tar.members.clear()  # type: ignore[attr-defined]
                yield entry.name, data
    except (tarfile.TarError, EOFError):
        pass
    raise Invalid("The backup is cut off or damaged." if begun else "This file is not a radloop backup.")


def _fingerprint(name: str, data: bytes) -> bytes:
    return name.encode(errors="replace") + b"\0" + hashlib.sha256(data).digest()
