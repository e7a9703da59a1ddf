"""The real services, as separate processes."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import yaml

from tests.support.programs import eventually, free_port, running, wait_for_http
from tests.support.site import Tenant

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
QUICK = {"job_timeout_seconds": 3, "scheduler_tick_seconds": 0.2}


def environment(folder, **settings):
    """With the pointer to the local instance kept apart from the developer's own."""
    variables = {f"RADLOOP_{name.upper()}": str(value) for name, value in settings.items()}
    return os.environ | variables | {"XDG_STATE_HOME": str(folder / "state")}


def radloop(variables, *arguments, **options):
    options = {"env": variables, "capture_output": True, "text": True} | options
    return subprocess.run([BIN / "radloop", *map(str, arguments)], **options)


class Up(Tenant):
    """`radloop up`, in a path with spaces."""

    def __init__(self, stack: ExitStack, folder, *arguments, **settings):
        self.data_dir, self.log, self.port = folder / "data dir %20 ü", folder / "up.log", free_port()
        self.environment = environment(folder, **settings)
        self._stack = stack
        self._command = [BIN / "radloop", "up", "--data-dir", self.data_dir, "--port", self.port, *arguments]
        self.start()
        super().__init__(*((self.data_dir / name).read_text() for name in ("url", "admin.token")))

    def radloop(self, *arguments, **options):
        return radloop(self.environment, *arguments, **options)

    def start(self):
        log = self._stack.enter_context(self.log.open("w"))
        self.process = self._stack.enter_context(
            running(self._command, env=self.environment, stdout=log, stderr=log)
        )
        eventually(lambda: "is ready" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def kill(self, service):
        """The supervisor starts it again."""
        [child] = eventually(
            lambda: [c for c in self.children() if f"radloop_{service}" in c.cmdline()], errors=[psutil.Error]
        )
        child.kill()


class Production(Tenant):
    """The commands of docker-compose.yml, each in a folder of its own and with only the settings it has there."""

    def __init__(self, stack: ExitStack, folder, stores, workers=None, **settings):
        self._workers = workers or {"worker": []}
        self._stack, self._folder, self._processes = stack, folder, {}
        self._settings = stores | settings | {"port": free_port()}
        self.log = folder / "services.log"
        self._log = stack.enter_context(self.log.open("w"))
        assert self._start("migrations").wait() == 0, self.log.read_text()
        for service in ("api", *self._workers, "scheduler"):
            self._start(service)
        token = self.radloop("admin-link", "--token").stdout.strip()
        url = f"http://127.0.0.1:{self._settings['port']}"
        wait_for_http(f"{url}/health")
        super().__init__(url, token)
        self.environment = environment(folder, url=url, token=token)

    def radloop(self, *arguments, **options):
        """As `docker compose exec api radloop` would."""
        return radloop(self._environment("api"), *arguments, **options)

    def ended(self):
        return [
            name
            for name, process in self._processes.items()
            if name != "migrations" and process.poll() is not None
        ]

    def kill(self, service, seconds=0):
        self._processes[service].kill()
        self._processes[service].wait()
        time.sleep(seconds)
        self._start(service)

    def _environment(self, service):
        settings = self._settings | {
            "data_dir": self._folder / service,
            "alive_file": self._folder / f"{service}.alive",
        }
        if (
            "RADLOOP_SECRET_KEY"
            not in COMPOSE["worker" if service in self._workers else service]["environment"]
        ):
            del settings["secret_key"]
        settings["data_dir"].mkdir(exist_ok=True)
        return environment(settings["data_dir"], **settings) | {"TMPDIR": str(settings["data_dir"])}

    def _start(self, service):
        program, *arguments = COMPOSE["worker" if service in self._workers else service]["command"]
        command, variables = (
            [BIN / program, *arguments, *self._workers.get(service, [])],
            self._environment(service),
        )
        started = running(command, env=variables, cwd=variables["TMPDIR"], stderr=self._log)
        self._processes[service] = self._stack.enter_context(started)
        return self._processes[service]
