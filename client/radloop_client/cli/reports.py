"""Saying what an import did, or would do."""

from collections import Counter
from typing import TYPE_CHECKING

import typer

from radloop_client.cli.terminal import MOST_SHOWN, printable, show_some, show_table, warn

if TYPE_CHECKING:
    from radloop.schemas.images import FileResult
    from radloop.schemas.imports import RowProblem, TableResult


def report_files(results: "list[FileResult]") -> None:
    for statuses in (("rejected", "held"), ("accepted",)):
        show_some([f"{r.file}: {r.status}. {r.reason}" for r in results if r.status in statuses and r.reason])
    counts = Counter(result.status for result in results)
    typer.echo(", ".join(f"{count:,} {status}" for status, count in counts.most_common()) or "No files.")


def report_table(result: "TableResult", kind: str) -> None:
    if result.import_id is None:
        _show_preview(result)
    elif result.ignored_columns:
        warn(f"Columns not used: {', '.join(result.ignored_columns)}")
    for note in result.notes:
        warn(note)
    for problem_kind, count in result.problem_counts.items():
        warn(f"{problem_kind.replace('_', ' ').capitalize()}: {count:,}")
        show_some([_describe(each) for each in result.problems if each.kind is problem_kind], count)
    typer.echo(printable(f"{_summary(result, kind)}, problems: {sum(result.problem_counts.values()):,}"))
    if result.overwritten:
        typer.echo(
            f"Images that {'lost' if result.import_id else 'would lose'} earlier {kind}: {result.overwritten:,}"
        )
    typer.echo(
        f"This is import {result.import_id}." if result.import_id else "This was a dry run. Nothing changed."
    )


def _describe(problem: "RowProblem") -> str:
    sheet = f" of {problem.sheet}" if problem.sheet else ""
    file = f" ({problem.file})" if problem.file else ""
    return f"  Row {problem.row}{sheet}{file}: {problem.reason}"


def _summary(result: "TableResult", kind: str) -> str:
    if kind == "boxes":
        return f"Boxes: {result.imported:,}"
    parts = [
        f"Labels for {result.imported:,} images ({result.changed:,} new or changed)",
        f"patients for {result.patients_set:,}",
        f"hints for {result.hints_set:,}",
        *[f"views for {result.views_set:,}"] * bool(result.views_set),
        *(f"{count:,} in {split}" for split, count in result.splits_set.items()),
        *(f"field {name} ({field_type})" for name, field_type in result.fields.items()),
    ]
    return ", ".join(parts)


def _show_preview(result: "TableResult") -> None:
    columns = [(each.heading, each.finding or each.role, ", ".join(each.examples)) for each in result.columns]
    show_table(["Column", "Taken for", "Examples"], columns)
    if names := [(each.name, each.rows, each.finding or "unknown") for each in result.names[:MOST_SHOWN]]:
        show_table(["Name", "Rows", "Finding"], names)
    if changes := [
        (each.file, each.finding, each.before, each.after or "not read") for each in result.changes
    ]:
        show_table(["File", "Finding", "Now", "Would be"], changes[:MOST_SHOWN])
    typer.echo(f"Its {result.rows:,} rows match {result.matched:,} images.")
