"""Backing up, restoring, checking and clearing out. They run where the server's storage is."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from radloop.errors import Conflict
from radloop_client.cli.terminal import progress_bar, show_some, warn
from radloop_launcher.commands.server import DataDir, open_backend

app = typer.Typer()


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, allow_dash=True, help="Or - for standard output.")],
    data_dir: DataDir = None,
    key: Annotated[
        bool, typer.Option(help="With the secret key, the file opens patients' source names.")
    ] = True,
) -> None:
    """Write the database, the objects and the key to one file. The server may be running."""
    from radloop.files import replacing
    from radloop.workflows.upkeep.backup import back_up, note_backup

    backend = open_backend(data_dir)
    piped = str(file) == "-"
    if not piped and not file.parent.is_dir():
        raise Conflict(f"There is no folder {file.parent}.")
    if not piped and file.is_file() and file.stat().st_size and not _is_backup(file):
        raise Conflict(f"{file} is not a backup, and will not be overwritten.")
    with (
        nullcontext(sys.stdout.buffer) if piped else replacing(file) as output,
        progress_bar("Backing up", None) as advance,
    ):
        missing = back_up(backend, output, advance, with_key=key)
        output.flush()
    note_backup(backend, missing, with_key=key)
    show_some([f"{item.key}, of {item.owner}, is missing." for item in missing])
    if missing:
        sys.exit(
            f"radloop: the backup has everything else, but the object store had lost {len(missing):,} objects."
        )
    warn("The backup is complete. It holds patient data" + (", and the key to their names." if key else "."))


@app.command()
def restore(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="Or - for standard input.")],
    data_dir: DataDir = None,
) -> None:
    """Put a backup into empty storage, of either deployment. Nothing is ever overwritten."""
    from radloop.workflows.upkeep.restore import restore

    os.umask(0o077)
    with progress_bar("Restoring", None) as advance:
        about = restore(open_backend(data_dir, existing=False), file, advance)
    typer.echo(f"Restored everything as of {about['made_at'][:16].replace('T', ' ')} UTC.")


@app.command()
def verify(
    file: Annotated[typer.FileBinaryRead | None, typer.Argument(help="A backup to check instead.")] = None,
    data_dir: DataDir = None,
    quick: Annotated[bool, typer.Option("--quick", help="Look for each object, but do not read it.")] = False,
    seal: Annotated[
        str | None, typer.Option(help="An earlier seal that the audit log must still hold.")
    ] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild what can be rebuilt, and set aside images that cannot.")
    ] = False,
) -> None:
    """Check the audit log's seals, every label and every stored file."""
    from radloop.workflows.upkeep import archive, verify

    if file:
        typer.echo(f"The backup is whole: {sum(1 for _ in archive.members(file)):,} parts.")
        return
    with progress_bar("Verifying", None) as advance:
        found = verify.verify(
            open_backend(data_dir), advance, quick=quick, seal=seal and seal.strip().lower(), repair=repair
        )
    for problem in found.repaired:
        warn(f"{problem} Repaired.")
    for problem in found.problems:
        warn(problem)
    if found.problems:
        sys.exit(f"radloop: problems found: {len(found.problems):,}.")
    typer.echo(f"All is well: {found.objects:,} objects, and {found.audit.events:,} audit events.")
    typer.echo(f"The last seal is {found.audit.last_seal or 'yet to come'}")


@app.command()
def sweep(
    data_dir: DataDir = None,
    strays: Annotated[
        bool, typer.Option("--strays", help="Also images and models that the database does not know.")
    ] = False,
) -> None:
    """Clear away old checkpoints, embeddings and rejected synthetic images now. The scheduler does so hourly."""
    from radloop.rules.backup_holds import delete_unused
    from radloop.workflows.upkeep import sweep

    backend = open_backend(data_dir)
    typer.echo(
        "Cleared " + ", ".join(f"{kind}: {count:,}" for kind, count in sweep.sweep(backend).items()) + "."
    )
    if strays and (keys := sweep.orphaned_objects(backend)):
        typer.confirm(f"Delete {len(keys):,} files that this database does not refer to?", abort=True)
        if not delete_unused(backend, keys):
            raise Conflict("A backup is running. Try again after it.")


def _is_backup(file: Path) -> bool:
    from radloop.workflows.upkeep.archive import ABOUT

    with file.open("rb") as start:
        return start.read(len(ABOUT)) == ABOUT.encode()  # a tar starts with its first member's name
