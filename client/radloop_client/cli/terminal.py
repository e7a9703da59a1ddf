"""What commands share: the connection, and output in which users' text stays text."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from radloop.schemas.projects import ProjectOut
    from radloop_client.client import Client

MOST_SHOWN = 20
ProjectName = Annotated[str, typer.Argument(metavar="PROJECT", help="Its name or id.")]
Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, folders or zips.")]


def connect() -> "Client":
    from radloop_client.client import Client

    return Client(patience=5)


def open_project(name: str) -> tuple["Client", "ProjectOut"]:
    client = connect()
    return client, client.find_project(name)


def pairs(texts: Iterable[str] | None) -> dict[str, str]:
    split = [text.partition("=") for text in texts or []]
    if bad := [name for name, equals, _ in split if not equals]:
        raise typer.BadParameter(f"{bad[0]!r} is not NAME=VALUE.")
    return {name: value for name, _, value in split}


def printable(text: object) -> str:
    """A file name may hold control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def warn(text: str) -> None:
    typer.echo(printable(text), err=True)


def show_some(lines: list[str], count: int = 0) -> None:
    """`count` is how many there are, if these are not all."""
    for line in lines[:MOST_SHOWN]:
        warn(line)
    if (rest := max(count, len(lines)) - MOST_SHOWN) > 0:
        warn(f"... and {rest:,} more like these.")


def show_table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*("" if cell is None else printable(cell) for cell in row))
    Console(markup=False, emoji=False, highlight=False).print(table)


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)
    ) as progress:
        bar = progress.add_task(label, total=total)
        yield lambda steps: progress.advance(bar, steps)
