"""Running the services as child processes: restarted if they die, and gone when we are."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from typing import Self

from radloop.errors import Unavailable

SERVICES = ("radloop_api", "radloop_worker", "radloop_scheduler")
_MOST_RESTARTS_PER_MINUTE = 5


class Supervisor:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = os.environ | dict(environment)
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._restarts: dict[str, list[float]] = {name: [] for name in SERVICES}

    def __enter__(self) -> Self:
        for name in SERVICES:
            self._start(name)
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children.values():
            child.terminate()
        deadline = time.monotonic() + 3
        for child in self._children.values():
            try:
                child.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:  # mid-cycle; the jobs table will have it run again
                child.kill()
                child.wait()

    def restart_dead(self) -> None:
        for name, child in list(self._children.items()):
            if child.poll() is None:
                continue
            now = time.monotonic()
            self._restarts[name] = [*(at for at in self._restarts[name] if now - at < 60), now]
            if len(self._restarts[name]) > _MOST_RESTARTS_PER_MINUTE:
                raise Unavailable(f"{name} keeps stopping; its messages are above.")
            print(f"{name} stopped with code {child.returncode}; starting it again.", file=sys.stderr)
            self._start(name)

    def _start(self, name: str) -> None:
        # In its own session, so that Ctrl-C reaches us alone. The pipe closes when we die, and it follows.
        # -P keeps the working folder's files from shadowing ours.
        self._children[name] = subprocess.Popen(
            [sys.executable, "-P", "-m", name],
            stdin=subprocess.PIPE,
            env=self._environment,
            start_new_session=True,
        )
