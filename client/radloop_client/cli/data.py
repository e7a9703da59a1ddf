"""Images and labels, in and out."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from radloop_client.cli.terminal import ProjectName, open_project, progress_bar, warn

if TYPE_CHECKING:
    from radloop.images.schemas import FileResult
    from radloop.labels.schemas import RowProblem, TableResult

app = typer.Typer()
Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, folders or zips.")]
Table = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]
IgnoreUnknown = Annotated[
    bool, typer.Option("--ignore-unknown", help="Pass over findings that the project lacks.")
]
_MOST_SHOWN = 20


@app.command("import")
def import_images(
    name: ProjectName,
    paths: Paths,
    labels: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A CSV, TSV or xlsx table of labels or patients."),
    ] = None,
    labels_from_folders: Annotated[
        bool, typer.Option("--labels-from-folders", help="Label each image with the name of its folder.")
    ] = False,
    map_path: Annotated[
        Path | None,
        typer.Option("--map", help="Where to write each file's image id. Default: radloop-import-ID.csv."),
    ] = None,
    ignore_unknown: IgnoreUnknown = False,
) -> None:
    """Import images. Run it again to resume, or to add what is new."""
    from radloop_client import importing
    from radloop_client.file_map import FileMap
    from radloop_client.sources import find_files

    if labels and labels_from_folders:
        raise typer.BadParameter("Give --labels or --labels-from-folders, not both.")
    client, project = open_project(name)
    map_path = map_path or Path(f"radloop-import-{project.id}.csv")
    ours = {path.absolute() for path in (labels, map_path) if path}
    files = [file for file in find_files(paths) if file.path not in ours]
    # Whatever can be wrong with the labels is found before the long part begins.
    table = labels.read_bytes() if labels else None
    patients = importing.patients_from_table(table, project, files) if table is not None else {}
    if labels_from_folders:
        importing.check_folder_labels(project, files)

    file_map = FileMap(map_path, project.uid)
    with progress_bar("Importing", len(files)) as advance:
        results, resumed = importing.import_files(client, project, files, patients, file_map, advance)
    report_files(results)
    if resumed:
        typer.echo(f"{resumed:,} of these files had been sent by an earlier run.")
    typer.echo(f"Each file's verdict and image id is in {map_path}")

    if labels_from_folders:
        table, unlabelled = importing.table_from_folders(project, results)
        show_some([f"{file}: no folder above it is named after a finding." for file in unlabelled])
    if table is not None:
        result = client.upload_labels(project.id, ("table", table), ignore_unknown=ignore_unknown)
        if labels_from_folders:  # the user has no table, so its rows mean nothing to them
            file_of = {str(each.image_id): each.file for each in results}
            show_some(
                [
                    f"{file_of.get(str(p.file))}: its copies lie in folders that disagree."
                    for p in result.problems
                ]
            )
            result.problems = []
        _report_table(result)
    if not any(result.image_id for result in results):
        sys.exit("radloop: no image was found.")


@app.command("labels")
def import_labels(name: ProjectName, table: Table, ignore_unknown: IgnoreUnknown = False) -> None:
    """Import a table of labels or patients for images that are already there."""
    client, project = open_project(name)
    result = client.upload_labels(project.id, table, ignore_unknown=ignore_unknown)
    _report_table(result)
    if result.problems and not result.imported + result.patients_set:
        raise typer.Exit(1)


@app.command("masks")
def import_masks(name: ProjectName, paths: Paths) -> None:
    """Import lung masks, each named like its image."""
    from radloop_client.sources import batches, find_files

    client, project = open_project(name)
    files, results = find_files(paths), []
    with progress_bar("Importing masks", len(files)) as advance:
        for batch in batches(files):
            results += client.upload_masks(
                project.id, [(file.name, file.path.read_bytes()) for file in batch]
            )
            advance(len(batch))
    report_files(results)


@app.command()
def export(
    name: ProjectName,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")] = None,
) -> None:
    """Export the labels as CSV."""
    from radloop.files import replacing

    client, project = open_project(name)
    if output is None:
        client.export(project.id, sys.stdout.buffer)
        return
    with replacing(output) as file:
        client.export(project.id, file)


def report_files(results: "list[FileResult]") -> None:
    show_some([f"{r.file}: {r.status}. {r.reason}" for r in results if r.status in ("rejected", "held")])
    counts = Counter(result.status for result in results)
    typer.echo(", ".join(f"{count:,} {status}" for status, count in counts.most_common()) or "No files.")


def report_rows(problems: "list[RowProblem]") -> None:
    """Some of each kind, so that thousands of one kind cannot hide another."""
    kinds: dict[str, list[str]] = {}
    for problem in problems:
        line = f"Row {problem.row}{f' ({problem.file})' if problem.file else ''}: {problem.reason}"
        kinds.setdefault("".join(filter(str.isalpha, problem.reason))[:16], []).append(line)
    for lines in kinds.values():
        show_some(lines)


def show_some(lines: list[str]) -> None:
    for line in lines[:_MOST_SHOWN]:
        warn(line)
    if len(lines) > _MOST_SHOWN:
        warn(f"... and {len(lines) - _MOST_SHOWN:,} more like these.")


def _report_table(result: "TableResult") -> None:
    report_rows(result.problems)
    if result.ignored_columns:
        warn(f"Columns not used: {', '.join(result.ignored_columns)}")
    typer.echo(
        f"Labels for {result.imported:,} images ({result.changed:,} new or changed), "
        f"patients for {result.patients_set:,}, problems: {len(result.problems):,}"
    )
