"""Images and labels, in and out."""

import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from radloop_client.cli.terminal import ProjectName, open_project, pairs, progress_bar, warn

if TYPE_CHECKING:
    from radloop.schemas.base import RowProblem
    from radloop.schemas.images import FileResult
    from radloop.schemas.labels import TableResult
    from radloop.schemas.projects import ProjectOut
    from radloop_client.file_map import FileMap

app = typer.Typer()
Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, folders or zips.")]
Table = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]
IgnoreUnknown = Annotated[
    bool, typer.Option("--ignore-unknown", help="Pass over findings that the project lacks.")
]
MapPath = Annotated[
    Path | None,
    typer.Option("--map", help="Where to write each file's image id. Default: radloop-import-ID.csv."),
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
    map_path: MapPath = None,
    ignore_unknown: IgnoreUnknown = False,
) -> None:
    """Import images. Run it again to resume, or to add what is new."""
    from radloop_client import importing
    from radloop_client.sources import find_files

    if labels and labels_from_folders:
        raise typer.BadParameter("Give --labels or --labels-from-folders, not both.")
    client, project = open_project(name)
    file_map = _file_map(project, map_path)
    files = [file for file in find_files(paths) if not file_map.is_own(file.path)]
    # Whatever can be wrong with the labels is found before the long part begins.
    table = labels.read_bytes() if labels else None
    patients = importing.patients_from_table(table, project, files) if table is not None else {}
    if labels_from_folders:
        importing.check_folder_labels(project, files)

    with progress_bar("Importing", len(files)) as advance:
        results, resumed = importing.import_files(client, project, files, patients, file_map, advance)
    if project.modality == "ct":
        with progress_bar("Assembling volumes", len(results)) as advance:
            results = importing.complete_series(client, results, advance)
        typer.echo(f"Volumes: {len({result.image_id for result in results} - {None}):,}. Their files:")
    report_files(results)
    if resumed:
        typer.echo(f"{resumed:,} of these files had been sent by an earlier run.")
    typer.echo(f"Each file's verdict and image id is in {file_map.path}")

    if labels_from_folders:
        result = client.label_from_folders(project.id, results)
        show_some([f"{problem.file}: {problem.reason}" for problem in result.problems])
        typer.echo(f"Labels for {result.imported:,} images, problems: {len(result.problems):,}")
    elif table is not None:
        _report_table(client.upload_labels(project.id, ("table", table), ignore_unknown=ignore_unknown))
    if not any(result.image_id for result in results):
        sys.exit("radloop: no image was found.")


@app.command()
def watch(
    name: ProjectName,
    paths: Paths,
    interval: Annotated[float, typer.Option(min=0.1, help="Seconds between looks.")] = 5,
    map_path: MapPath = None,
) -> None:
    """Keep importing the files that appear in a folder, until Ctrl-C."""
    from radloop_client import watching
    from radloop_client.sources import find_files

    client, project = open_project(name)
    find_files(paths)  # a mistyped path is an error now; later, it may be a share that comes back
    typer.echo("Watching. Press Ctrl-C to stop.")
    for outcome in watching.watch(client, project, paths, _file_map(project, map_path), interval):
        if isinstance(outcome, str):
            warn(f"{outcome} Trying again.")
        elif outcome:
            report_files(outcome)


@app.command()
def pull(
    name: ProjectName,
    pacs: Annotated[str, typer.Argument(help="A peer that the operator configured.")],
    query: Annotated[list[str], typer.Argument(metavar="KEYWORD=VALUE...", help="Such as Modality=DX.")],
) -> None:
    """Import the series that a PACS finds for a DICOMweb query. Run it again to resume."""
    client, project = open_project(name)
    results = []
    with progress_bar("Pulling", None) as advance:
        for result in client.pull(project.id, pacs, pairs(query)):
            results.append(result)
            advance(1)
    report_files(results)


@app.command("boxes")
def import_boxes(
    name: ProjectName,
    file: Table,
    side: Annotated[
        int | None, typer.Option(min=1, help="They were drawn on square copies of this size.")
    ] = None,
) -> None:
    """Import boxes from a table, such as NIH's, or from COCO JSON."""
    client, project = open_project(name)
    result = client.upload_boxes(project.id, file, side=side)
    report_rows(result.problems)
    typer.echo(f"Boxes: {result.imported:,}, problems: {len(result.problems):,}")
    if result.problems and not result.imported:
        raise typer.Exit(1)


@app.command("labels")
def import_labels(name: ProjectName, table: Table, ignore_unknown: IgnoreUnknown = False) -> None:
    """Import a table of labels or patients for images that are already there."""
    client, project = open_project(name)
    result = client.upload_labels(project.id, table, ignore_unknown=ignore_unknown)
    _report_table(result)
    if result.problems and not result.imported + result.patients_set + result.hints_set:
        raise typer.Exit(1)


@app.command("masks")
def import_masks(name: ProjectName, paths: Paths) -> None:
    """Import lung masks, each named like its image."""
    from radloop_client.sources import batches, find_files

    client, project = open_project(name)
    files = find_files(paths)
    results = []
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
    format: Literal["csv", "jsonl", "reads-csv", "reads-jsonl", "coco", "sr", "folder", "synthetic"] = "csv",
    sources: Annotated[bool, typer.Option("--sources", help="Add source names. Needs a permission.")] = False,
) -> None:
    """Export labels, reads, boxes, DICOM reports or images. A .zip comes with a manifest."""
    from radloop.files import replacing

    client, project = open_project(name)
    zipped = output is not None and output.suffix.lower() == ".zip"
    if format in ("sr", "folder", "synthetic") and not zipped:
        raise typer.BadParameter(f"The format {format} is a zip. Give --output NAME.zip.")
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
        client.export(project.id, file, format, manifest=zipped, sources=sources)


def _file_map(project: "ProjectOut", path: Path | None) -> "FileMap":
    from radloop_client.file_map import FileMap

    return FileMap(path or Path(f"radloop-import-{project.id}.csv"), project.uid)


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
        f"patients for {result.patients_set:,}, hints for {result.hints_set:,}, problems: {len(result.problems):,}"
    )
