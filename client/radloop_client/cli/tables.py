"""Labels, boxes and masks for images that are already there, and the history of their imports."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radloop_client.cli import mapping as options
from radloop_client.cli.reports import report_files, report_table
from radloop_client.cli.terminal import (
    Paths,
    ProjectName,
    open_project,
    printable,
    progress_bar,
    show_table,
    warn,
)

if TYPE_CHECKING:
    from radloop.schemas.imports import TableResult
    from radloop_client.client import Client

app = typer.Typer()
Table = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]
NamedFile = tuple[str, bytes]


@app.command("labels")
def import_labels(
    context: typer.Context,
    name: ProjectName,
    table: Table,
    dry_run: options.DryRun = False,
    problems: options.Problems = None,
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
    """Import a table of labels, patients, splits or metadata."""
    _run(name, "labels", table, options.mapping_of(context), dry_run, problems)


@app.command("boxes")
def import_boxes(
    context: typer.Context,
    name: ProjectName,
    file: Table,
    dry_run: options.DryRun = False,
    problems: options.Problems = None,
    column: options.Column = None,
    rename: options.Rename = None,
    ignore_unknown: options.IgnoreUnknown = False,
    sheet: options.Sheet = None,
    reader: options.Reader = None,
    units: options.Units = None,
    side: options.Side = None,
) -> None:
    """Import boxes from a table, COCO, or an export of Label Studio, CVAT or MD.ai."""
    _run(name, "boxes", file, options.mapping_of(context), dry_run, problems)


@app.command("masks")
def import_masks(name: ProjectName, paths: Paths, dry_run: options.DryRun = False) -> None:
    """Import lung masks, each named like its image. An image's masks add up."""
    from radloop_client.sources import batches, find_files

    client, project = open_project(name)
    files = find_files(paths)
    results = []
    import_id = None
    overwritten = 0
    with progress_bar("Importing masks", len(files)) as advance:
        for batch in batches(files):
            parts = [(file.name, file.read()) for file in batch]
            reply = client.import_masks(project.id, parts, dry_run=dry_run, import_id=import_id)
            results += reply.results
            overwritten += reply.overwritten
            import_id = reply.import_id
            advance(len(batch))
    report_files(results)
    if overwritten:
        typer.echo(f"Earlier masks that {'would be' if dry_run else 'were'} replaced: {overwritten:,}")
    typer.echo("This was a dry run. Nothing changed." if dry_run else f"This is import {import_id}.")


@app.command("imports")
def list_imports(name: ProjectName, limit: int = 50) -> None:
    """List the imports of labels, boxes and masks, newest first."""
    client, project = open_project(name)
    rows = [
        (
            each.id,
            f"{each.created_at.astimezone():%Y-%m-%d %H:%M}",
            each.user,
            each.kind,
            each.name,
            each.counts.get("imported"),
            "interrupted" if each.interrupted else each.state,
        )
        for each in client.imports(project.id, limit)
    ]
    show_table(["Id", "When", "By", "Kind", "File", "Imported", "State"], rows)


@app.command()
def undo(
    name: ProjectName,
    import_id: Annotated[int, typer.Argument(help="From `radloop imports`.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Undo an import: its labels, boxes, masks, splits, metadata and patient links."""
    client, project = open_project(name)
    if not yes:
        planned = client.undo_import(project.id, import_id, dry_run=True)
        question = (
            f"Undo import {import_id}? It touched {planned.images:,} images, and labelled {planned.labels:,}."
        )
        typer.confirm(question, abort=True)
    undone = client.undo_import(project.id, import_id)
    typer.echo(f"Import {import_id} is undone for {undone.images:,} images.")
    if undone.splits_kept:
        warn(
            f"Images that keep their split, since a model or a reader has had them since: {undone.splits_kept:,}"
        )


def send_table(
    client: "Client",
    project_id: int,
    kind: str,
    file: NamedFile,
    mapping: dict[str, Any],
    *,
    dry_run: bool = False,
) -> "TableResult":
    send = client.upload_boxes if kind == "boxes" else client.upload_labels
    return send(project_id, file, dry_run=dry_run, **mapping)


def _run(
    name: str, kind: str, path: Path, mapping: dict[str, Any], dry_run: bool, problems: Path | None
) -> None:
    from radloop.files import write_durably

    client, project = open_project(name)
    file = path.name, path.read_bytes()
    if problems:
        write_durably(problems, client.table_problems(project.id, file, kind, **mapping))
    result = send_table(client, project.id, kind, file, mapping, dry_run=dry_run)
    report_table(result, kind)
    if kind == "labels" and "boxes" in result.holds:
        warn("It holds boxes, which `radloop boxes` imports.")
    said = (result.imported, result.patients_set, result.hints_set, result.views_set, result.splits_set)
    if result.problems and not any((*said, result.fields and result.matched)):
        raise typer.Exit(1)


def found_tables(
    client: "Client", project_id: int, files: Iterable[NamedFile], mapping: dict[str, Any]
) -> list[tuple[str, NamedFile]]:
    """Those that name any image, each with what it holds. Splits come first, since labels may be used at once."""
    from radloop_client.connection import ApiError

    found = []
    for file in files:
        try:
            preview = send_table(client, project_id, "labels", file, mapping, dry_run=True)
        except ApiError as error:
            if error.status != 422:
                raise
            if not file[0].lower().endswith((".json", ".xml", ".txt")):
                warn(f"{file[0]}: {error}")
            continue
        if preview.matched:
            found += [(not preview.splits_set, kind.value, file) for kind in preview.holds]
    return [(kind, file) for _, kind, file in sorted(found, key=lambda each: each[0])]


def import_found(
    client: "Client", project_id: int, found: list[tuple[str, NamedFile]], mapping: dict[str, Any]
) -> None:
    for kind, file in found:
        typer.echo(printable(f"{file[0]}, as {kind}:"))
        report_table(send_table(client, project_id, kind, file, mapping), kind)
