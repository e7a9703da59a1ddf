"""Images in, and everything out."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from radloop_client.cli import mapping as options
from radloop_client.cli.reports import report_files, report_table
from radloop_client.cli.tables import found_tables, import_found
from radloop_client.cli.terminal import Paths, ProjectName, open_project, pairs, progress_bar, warn

if TYPE_CHECKING:
    from radloop.schemas.projects import ProjectOut
    from radloop_client.file_map import FileMap

app = typer.Typer()
MapPath = Annotated[
    Path | None,
    typer.Option("--map", help="Where to write each file's image id. Default: radloop-import-ID.csv."),
]


@app.command("import")
def import_images(
    context: typer.Context,
    name: ProjectName,
    paths: Paths,
    labels: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A CSV, TSV or xlsx table of labels or patients."),
    ] = None,
    labels_from_folders: Annotated[
        bool, typer.Option("--labels-from-folders", help="Label each image with the name of its folder.")
    ] = False,
    tables: Annotated[
        bool,
        typer.Option(
            "--tables", help="Also import the label, split and box files that lie among the images."
        ),
    ] = False,
    map_path: MapPath = None,
    cohort: options.Cohort = None,
    column: options.Column = None,
    rename: options.Rename = None,
    keep: options.Keep = None,
    covers: options.Covers = None,
    ignore_unknown: options.IgnoreUnknown = False,
    sheet: options.Sheet = None,
    split: options.Split = None,
    issuer: options.Issuer = None,
    reader: options.Reader = None,
) -> None:
    """Import images. Run it again to resume, or to add what is new."""
    from radloop.schemas.imports import TableMapping
    from radloop_client import importing
    from radloop_client.sources import find_files, tables_among

    mapping = options.mapping_of(context)
    for_any_table = {key: mapping[key] for key in mapping.keys() & {"cohort", "rename", "ignore_unknown"}}
    if labels and labels_from_folders:
        raise typer.BadParameter("Give --labels or --labels-from-folders, not both.")
    if not labels and (stray := sorted(mapping.keys() - for_any_table.keys())):
        raise typer.BadParameter(f"--{stray[0]} is about a table. Name one with --labels.")
    client, project = open_project(name)
    file_map = _file_map(project, map_path)
    files = [file for file in find_files(paths) if not file_map.is_own(file.path)]
    # Whatever can be wrong with the labels is found before the long part begins.
    table = (labels.name, labels.read_bytes()) if labels else None
    patients = {}
    if table:
        client.upload_labels(project.id, table, dry_run=True, **mapping)
        patients = importing.patients_from_table(table[1], TableMapping(**mapping), project, files)
    if labels_from_folders:
        importing.check_folder_labels(project, files)

    with progress_bar("Importing", len(files)) as advance:
        belonging = importing.Belonging(patients, cohort)
        results, resumed = importing.import_files(client, project, files, belonging, file_map, advance)
    if project.modality == "ct":
        with progress_bar("Assembling volumes", len(results)) as advance:
            results = importing.complete_series(client, results, advance)
        typer.echo(f"Volumes: {len({result.image_id for result in results} - {None}):,}. Their files:")
    report_files(results)
    if resumed:
        typer.echo(f"{resumed:,} of these files had been sent by an earlier run.")
    typer.echo(f"Each file's verdict and image id is in {file_map.path}")

    others = (each for each in tables_among(files) if not table or each[1] != table[1])
    if tables:
        import_found(
            client, project.id, found_tables(client, project.id, others, for_any_table), for_any_table
        )
    if labels_from_folders:
        report_table(client.label_from_folders(project.id, results), "labels")
    elif table:
        report_table(client.upload_labels(project.id, table, **mapping), "labels")
    if not tables and (names := [name for name, _ in others]):
        warn(f"These may hold labels or boxes, which --tables imports: {', '.join(names)}")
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
