"""The `radloop` command. Commands import what they need when they run, so that `--help` is quick."""

import sys

import typer

from radloop.errors import RadloopError
from radloop_client.cli import admin, data, images, learning, projects, server, simulate, storage, users

app = typer.Typer(
    help="Annotation and active learning for radiology. A research tool, not a diagnostic device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (server, storage, admin, data, learning, simulate):
    app.add_typer(commands.app)
app.add_typer(projects.app, name="project")
app.add_typer(images.app, name="images")
app.add_typer(users.app, name="user")


def main() -> None:
    try:
        app(prog_name="radloop")
    except (RadloopError, OSError) as error:
        sys.exit(f"radloop: {error}")
    except Exception as error:
        from pydantic import ValidationError
        from sqlalchemy.exc import OperationalError

        if isinstance(error, OperationalError):
            sys.exit(f"radloop: the database cannot be used: {error.orig}")

        if not isinstance(error, ValidationError) or error.title != "Settings":
            raise
        first = error.errors()[0]
        variable = f"RADLOOP_{'__'.join(map(str, first['loc'])).upper()}: " if first["loc"] else ""
        sys.exit(f"radloop: {variable}{first['msg'].removeprefix('Value error, ')}")
