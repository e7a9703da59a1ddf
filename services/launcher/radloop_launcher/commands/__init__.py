"""The whole `radloop` command: the client's commands, and the server's own."""

import sys

from radloop_client import cli
from radloop_launcher.commands import server, simulate, storage


def main() -> None:
    try:
        cli.main(server.app, storage.app, simulate.app)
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
