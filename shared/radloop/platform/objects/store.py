from collections.abc import Hashable, Iterator
from datetime import datetime
from typing import Protocol

from radloop.platform.settings import Settings


class ObjectStore(Hashable, Protocol):
    """Keys are slash-separated and always made by radloop, never by a user."""

    def prepare(self) -> None:
        """Create the folder or bucket if it is missing."""

    def check(self) -> None:
        """Raise `Unavailable` unless the store answers."""

    def put(self, key: str, data: bytes) -> None:
        """Return only once the whole object is durable."""

    def get(self, key: str) -> bytes:
        """Raise `NotFound` for a missing key."""

    def stream(self, key: str) -> Iterator[bytes]:
        """The same in pieces. It raises at once, and not at the first piece."""

    def delete(self, key: str) -> None:
        """A missing key is no error."""

    def list(self, folder: str) -> Iterator[tuple[str, datetime]]:
        """Each key below `folder`, with the time it was written."""


def open_store(settings: Settings) -> ObjectStore:
    # Imported here so that a deployment loads only the client that it uses.
    if settings.s3_url:
        from radloop.platform.objects.s3 import S3Store

        return S3Store(settings.s3_url, settings)
    from radloop.platform.objects.folder import FolderStore

    return FolderStore(settings.data_dir / "objects")
