"""One file with everything, taken while the server runs."""

import json
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.metadata import version
from typing import IO, TypeVar

from pydantic import TypeAdapter

from radloop.backend import Backend
from radloop.errors import NotFound
from radloop.platform.database.migrate import require_current
from radloop.platform.keys import load_secret
from radloop.rules.audit import record
from radloop.rules.backup_holds import holding_deletions
from radloop.rules.instance.setup import check_key
from radloop.tables.base import Base, utcnow
from radloop.tables.instance import Service
from radloop.tables.objects import BackupHold
from radloop.workflows.upkeep import archive, rows
from radloop.workflows.upkeep.inventory import Item, every_object

T = TypeVar("T")
R = TypeVar("R")
FORMAT = 1
_ITEM = TypeAdapter(Item)
_OF_RUNNING_PROCESSES = (BackupHold.__tablename__, Service.__tablename__)


def back_up(
    backend: Backend, file: IO[bytes], advance: Callable[[int], None], *, with_key: bool
) -> list[Item]:
    """Returns what the object store had lost. The rest is backed up all the same."""
    check_key(backend)
    writer = archive.Writer(file)
    missing = []
    with holding_deletions(backend), tempfile.TemporaryFile("w+") as listed:
        # The snapshot ends before the long part begins: while it lasts, the database cannot tidy itself.
        with backend.database.snapshot() as db:
            about = {"format": FORMAT, "schema": require_current(db), "radloop": version("radloop")}
            about |= {"made_at": utcnow().isoformat(), "key_fingerprint": backend.keys.fingerprint.hex()}
            writer.add(archive.ABOUT, json.dumps(about, indent=1).encode())
            if with_key:
                writer.add(archive.KEY, load_secret(backend.settings).encode())
            for table in Base.metadata.sorted_tables:
                for number, part in enumerate(
                    () if table.name in _OF_RUNNING_PROCESSES else rows.dump(db, table)
                ):
                    writer.add(f"{archive.TABLES}{table.name}/{number}.json", part)
            listed.writelines(_ITEM.dump_json(item).decode() + "\n" for item in every_object(db))
        listed.seek(0)

        def fetch(line: str) -> tuple[Item, bytes | None]:
            item = _ITEM.validate_json(line)
            try:
                return item, backend.objects.get(item.key)
            except NotFound:
                return item, None

        for item, data in prefetch_map(fetch, listed):
            if data is not None:
                writer.add(archive.OBJECTS + item.key, data)
                advance(1)
            elif item.required:
                missing.append(item)
    writer.finish()
    return missing


def note_backup(backend: Backend, missing: list[Item], *, with_key: bool) -> None:
    with backend.database.write() as db:
        record(db, None, "backup.incomplete" if missing else "backup", with_key=with_key)


def prefetch_map(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """A threaded `map` that keeps only a few results in memory, since each may be a whole volume."""
    with ThreadPoolExecutor(4) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 4:
                yield running.popleft().result()
        yield from (future.result() for future in running)
