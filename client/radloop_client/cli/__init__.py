"""The commands that only talk to a server. Each imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from radloop.errors import RadloopError
from radloop.inputs.errors import Unreadable
from radloop_client.cli import admin, data, images, learning, projects, tables, users


def main(*more_commands: typer.Typer) -> None:
    app = typer.Typer(
        help="Annotation and active learning for radiology. A research tool, not a diagnostic device.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for commands in (*more_commands, admin.app, data.app, tables.app, learning.app):
        app.add_typer(commands)
    app.add_typer(projects.app, name="project")
    app.add_typer(images.app, name="images")
    app.add_typer(users.app, name="user")
    try:
        app(prog_name="radloop")
    except (RadloopError, Unreadable, OSError) as error:
        sys.exit(f"radloop: {error}")
