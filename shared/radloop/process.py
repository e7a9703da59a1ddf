"""What every service process does at start."""

import logging
import os
import signal
import sys
import threading

from radloop.backend import Backend
from radloop.settings import Settings

SUPERVISED = "RADLOOP_SUPERVISED"


def start_service(name: str) -> Backend:
    logging.basicConfig(level=logging.WARNING, format=f"%(asctime)s {name} %(levelname)s %(message)s")
    for package in ("radloop", f"radloop_{name}"):
        logging.getLogger(package).setLevel(logging.INFO)
    if os.environ.get(SUPERVISED):
        threading.Thread(target=_die_with_parent, daemon=True).start()
    return Backend(Settings())


def show_alive(settings: Settings) -> None:
    """For the health check of a container that has no port: the file's age says when it last worked."""
    if settings.alive_file:
        settings.alive_file.touch()


def _die_with_parent() -> None:
    """The supervisor holds our standard input open, so its end means that the supervisor is gone."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGKILL)
