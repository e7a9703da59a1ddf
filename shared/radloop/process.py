"""What every service process does at start."""

import logging
import os
import signal
import sys
import threading

from radloop.backend import Backend
from radloop.platform.logs import Formatter
from radloop.platform.settings import Settings

SUPERVISED = "RADLOOP_SUPERVISED"


def start_service(name: str) -> Backend:
    settings = Settings()
    handler = logging.StreamHandler()
    as_json = settings.log_format == "json"
    handler.setFormatter(Formatter(name, as_json=as_json, sees_identifiers=name == "api"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    for package in ("radloop", f"radloop_{name}"):
        logging.getLogger(package).setLevel(logging.INFO)
    if not as_json:  # a person is watching, and does not want a line for each request
        logging.getLogger("radloop_api.monitoring").setLevel(logging.WARNING)
    if os.environ.get(SUPERVISED):
        threading.Thread(target=_die_with_parent, daemon=True).start()
    return Backend(settings)


def _die_with_parent() -> None:
    """The supervisor holds our standard input open, so its end means that the supervisor is gone."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGKILL)
