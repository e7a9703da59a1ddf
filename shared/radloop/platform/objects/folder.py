from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from radloop.errors import NotFound, StoreUnavailable
from radloop.files import sync_folder, write_durably


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def prepare(self) -> None:
        self._make(self._root)

    def check(self) -> None:
        if not self._root.is_dir():
            raise StoreUnavailable("The object folder is missing.")

    def put(self, key: str, data: bytes) -> None:
        path = self._root / key
        try:
            self._make(path.parent)
            write_durably(path, data)
        except OSError as error:
            raise StoreUnavailable(f"The object folder cannot be written: {error.strerror}.") from error

    def get(self, key: str) -> bytes:
        with self._open(key) as file:
            return file.read()

    def stream(self, key: str) -> Iterator[bytes]:
        return _pieces(self._open(key))

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def list(self, folder: str) -> Iterator[tuple[str, datetime]]:
        for path in (self._root / folder).rglob("*"):
            with suppress(FileNotFoundError):  # deleted while we were listing
                if path.is_file():
                    written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
                    yield path.relative_to(self._root).as_posix(), written

    def _open(self, key: str) -> BinaryIO:
        try:
            return (self._root / key).open("rb")
        except FileNotFoundError:
            raise NotFound(f"The stored object {key} is missing.") from None

    def _make(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make(folder.parent)
            folder.mkdir(mode=0o700, exist_ok=True)
            sync_folder(folder.parent)


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while piece := file.read(2**20):
            yield piece
