"""Commands that run where the server's storage is."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from radloop_client.cli.terminal import show_table

if TYPE_CHECKING:
    from radloop.backend import Backend

app = typer.Typer()
DataDir = Annotated[
    Path | None, typer.Option(help="Where everything is kept. Default: your user data folder.")
]


@app.command()
def up(
    data_dir: DataDir = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8000.")] = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Add a project of phantoms, with a simulated reader.")
    ] = False,
) -> None:
    """Run the whole server on this machine, on 127.0.0.1."""
    from radloop_launcher.up import run_up

    run_up(data_dir, port, demo=demo)


@app.command()
def migrate(data_dir: DataDir = None) -> None:
    """Create or upgrade the database and the bucket. `radloop up` does this by itself."""
    from radloop.rules.instance.setup import prepare

    prepare(open_backend(data_dir))
    typer.echo("The database and the object store are ready.")


@app.command()
def admin_link(
    data_dir: DataDir = None,
    token: Annotated[bool, typer.Option("--token", help="Print an API token instead.")] = False,
) -> None:
    """Print a one-time sign-in link for the first admin, creating that user if need be."""
    from radloop.rules.users.first_admin import ensure_admin
    from radloop.rules.users.tokens import issue_api_token, issue_link
    from radloop.schemas.users import NewToken

    backend = open_backend(data_dir)
    with backend.database.write() as db:
        admin = ensure_admin(db)
        if token:
            secret = issue_api_token(
                db, admin, NewToken(label="radloop admin-link"), backend.settings.token_days, by=None
            ).token
        else:
            secret = issue_link(db, admin, backend.settings.base_url, by=None).url
    typer.echo(secret)


@app.command()
def doctor(data_dir: DataDir = None) -> None:
    """Check the stores, the workers, the key, TLS, sign-on and backups. Exits with 1 if anything fails."""
    from radloop.workflows.upkeep.doctor import Level, run_checks

    checks = list(run_checks(open_backend(data_dir)))
    show_table(["Check", "Result", "Detail"], [(check.name, check.level, check.detail) for check in checks])
    raise typer.Exit(any(check.level is Level.FAILED for check in checks))


@app.command()
def weights(
    folder: Annotated[Path, typer.Argument(file_okay=False)],
    encoder: Annotated[
        list[str] | None, typer.Option(help="A further timm or Hugging Face name. May be repeated.")
    ] = None,
) -> None:
    """Gather every recipe's pretrained weights into a folder, for workers that have no network."""
    os.execv(
        sys.executable,
        [
            sys.executable,
            "-P",
            "-m",
            "radloop_worker.weight_download",
            str(folder.absolute()),
            *(encoder or []),
        ],
    )


def open_backend(data_dir: Path | None, *, existing: bool = True) -> "Backend":
    from radloop.backend import Backend
    from radloop.errors import NotFound
    from radloop.platform.settings import Settings
    from radloop_client.local import local_data_dir

    settings = Settings(data_dir=data_dir or (local_data_dir() if existing else Settings().data_dir))
    if existing and not settings.database_url and not (settings.data_dir / "radloop.db").exists():
        raise NotFound(
            f"{settings.data_dir} holds no radloop database. Give --data-dir, or RADLOOP_DATABASE_URL."
        )
    return Backend(settings)
