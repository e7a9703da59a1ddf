"""Commands that run where the server's storage is."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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
    from radloop_client.up import run_up

    run_up(data_dir, port, demo=demo)


@app.command()
def migrate(data_dir: DataDir = None) -> None:
    """Create or upgrade the database and the bucket. `radloop up` does this by itself."""
    from radloop.instance.setup import prepare

    prepare(_backend(data_dir))
    typer.echo("The database and the object store are ready.")


@app.command()
def admin_link(
    data_dir: DataDir = None,
    token: Annotated[bool, typer.Option("--token", help="Print an API token instead.")] = False,
) -> None:
    """Print a one-time sign-in link for the first admin, creating that user if need be."""
    from radloop.users.first_admin import ensure_admin
    from radloop.users.tokens import issue_api_token, issue_link

    backend = _backend(data_dir)
    with backend.database.write() as db:
        admin = ensure_admin(db)
        if token:
            secret = issue_api_token(db, admin, "radloop admin-link", by=None).token
        else:
            secret = issue_link(db, admin, backend.settings.base_url, by=None).url
    typer.echo(secret)


def _backend(data_dir: Path | None) -> "Backend":
    from radloop.backend import Backend
    from radloop.errors import NotFound
    from radloop.settings import Settings

    settings = Settings(data_dir=data_dir) if data_dir else Settings()
    if not settings.database_url and not (settings.data_dir / "radloop.db").exists():
        raise NotFound(
            f"{settings.data_dir} holds no radloop database. Give --data-dir, or RADLOOP_DATABASE_URL."
        )
    return Backend(settings)
