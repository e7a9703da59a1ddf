"""Importing whatever lands in a folder. The folder itself is only ever read."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from radloop.errors import RadloopError
from radloop.schemas.images import FileResult
from radloop.schemas.projects import ProjectOut
from radloop_client.client import Client
from radloop_client.connection import ApiError
from radloop_client.file_map import FileMap
from radloop_client.importing import Belonging, import_files
from radloop_client.sources import SourceFile, find_files


def watch(
    client: Client, project: ProjectOut, paths: Sequence[Path], file_map: FileMap, interval: float
) -> Iterator[list[FileResult] | str]:
    """The verdicts of each round, or why it failed; for ever. It outlasts an absent server or share."""
    previous: set[SourceFile] = set()
    tried: set[SourceFile] = set()
    while True:
        try:
            present = [file for file in find_files(paths) if not file_map.is_own(file.path)]
            # Unchanged since the last look, so no longer being written. A rejected file waits until it changes.
            ready = [
                f for f in present if f in previous and f not in tried and not file_map.earlier_results(f)
            ]
            previous = set(present)
            results = (
                import_files(client, project, ready, Belonging(), file_map, lambda _: None)[0]
                if ready
                else []
            )
            tried = (tried | set(ready)) & previous
            yield results
        except (RadloopError, OSError) as error:
            if isinstance(error, ApiError) and error.status < 500:
                raise
            yield str(error)
        time.sleep(interval)
