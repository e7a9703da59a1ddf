"""The options that say how a table is to be read. They are the fields of `TableMapping`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def _option(*names: str, **options: Any) -> Any:
    return typer.Option(*names, rich_help_panel="How the table is read", **options)


Column = Annotated[
    list[str] | None,
    _option(metavar="HEADING=ROLE", help="Such as `Scan=file`, `Target=Mass` or `notes=ignore`. Repeatable."),
]
Rename = Annotated[
    list[str] | None, _option(metavar="NAME=FINDING", help="For a name in the table. Repeatable.")
]
Keep = Annotated[
    list[str] | None, _option(metavar="HEADING", help="Keep this column as a field. Repeatable.")
]
Covers = Annotated[
    list[str] | None,
    _option(metavar="FINDING", help="Only these are absent where a list omits them. Repeatable."),
]
IgnoreUnknown = Annotated[
    bool, _option("--ignore-unknown", help="Pass over findings that the project lacks.")
]
Sheet = Annotated[str | None, _option(help="The one sheet of a workbook, or file of a zip, to read.")]
Split = Annotated[Literal["train", "validation", "test"] | None, _option(help="For every row.")]
Issuer = Annotated[str | None, _option(help="The hospital whose patient ids these are.")]
Reader = Annotated[str | None, _option(help="Whose reads these are.")]
Units = Annotated[Literal["pixels", "fractions", "percent"] | None, _option(help="Of the boxes.")]
Side = Annotated[int | None, _option(min=1, help="The boxes were drawn on square copies of this size.")]

Cohort = Annotated[str | None, typer.Option(help="Put the images in this cohort, which is never trained on.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")]
Problems = Annotated[Path | None, typer.Option(dir_okay=False, help="Write every problem to this CSV file.")]

_FIELDS = "column rename keep covers ignore_unknown sheet split cohort issuer reader units side"


def mapping_of(context: typer.Context) -> dict[str, Any]:
    """Those of these options that the command was given."""
    return {name: value for name, value in context.params.items() if name in _FIELDS.split() and value}
