"""The CSV that maps each imported file to its image id. An interrupted import resumes from it."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from uuid import UUID

from radloop.errors import Invalid
from radloop.files import write_durably
from radloop.inputs.spreadsheets import csv_text, unescape
from radloop.schemas.images import FileResult, Verdict
from radloop_client.sources import SourceFile

_COLUMNS = ["file", "image_id", "status", "reason", "path", "stamp"]
Row = dict[str, str]


class FileMap:
    def __init__(self, path: Path, project_uid: UUID) -> None:
        self.path = path
        self._project = project_uid.hex
        self._rows: dict[tuple[str, str], list[Row]] = defaultdict(list)
        if path.exists() and path.stat().st_size:
            with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
                reader = csv.DictReader(file)
                if reader.fieldnames != _COLUMNS:
                    raise Invalid(
                        f"{path} is not an import map, and will not be overwritten. Name another with --map."
                    )
                for row in reader:
                    if (row["stamp"] or "").endswith("."):  # else the row was cut off by a crash
                        row = {column: unescape(row[column]) for column in _COLUMNS}
                        self._rows[row["path"], row["stamp"]].append(row)
        self.rewrite()

    def is_own(self, path: Path) -> bool:
        """The map may lie in the very folder that is being imported."""
        return path.name == self.path.name and path.resolve() == self.path.resolve()

    def earlier_results(self, file: SourceFile) -> list[FileResult]:
        """Empty unless this very file already went, whole, into this very project under this name."""
        rows = self._rows.get(self._key(file), [])
        if any(row["status"] == Verdict.REJECTED or not row["file"].startswith(file.name) for row in rows):
            return []
        return [
            FileResult.model_validate({column: row[column] or None for column in _COLUMNS[:4]})
            for row in rows
        ]

    def add(self, outcomes: Iterable[tuple[SourceFile, list[FileResult]]]) -> None:
        added = []
        for file, results in outcomes:
            key = self._key(file)
            cells = [(r.file, str(r.image_id or ""), r.status.value, r.reason or "", *key) for r in results]
            self._rows[key] = [dict(zip(_COLUMNS, row, strict=True)) for row in cells]
            added += cells
        with self.path.open("ab") as output:
            output.write(csv_text(added).encode(errors="surrogateescape"))

    def rewrite(self) -> None:
        """Without the rows that later attempts replaced. It holds source names, so only its owner may read it."""
        rows = [row.values() for rows in self._rows.values() for row in rows]
        write_durably(self.path, csv_text([_COLUMNS, *rows]).encode(errors="surrogateescape"))

    def _key(self, file: SourceFile) -> tuple[str, str]:
        return str(file.path), f"{self._project}.{file.size}.{file.modified}."
