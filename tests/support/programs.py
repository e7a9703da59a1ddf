"""Other programs that tests start, always on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import httpx2
import psutil
import psycopg2
import pytest


def need(*names):
    """The path of the first of these programs that is installed. Skips without one, or fails in CI."""
    # Not Python's own folder, where pynetdicom has programs that are named like dcmtk's.
    folders = [
        each for each in os.environ["PATH"].split(os.pathsep) if Path(each) != Path(sys.executable).parent
    ]
    search = os.pathsep.join([*folders, "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
    for name in names:
        if path := shutil.which(name, path=search):
            return path
    missing(names[0])
    return None


def missing(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")


def sample_data(folder):
    root = os.environ.get("RADLOOP_SAMPLE_DATA")
    if not root:
        pytest.skip("RADLOOP_SAMPLE_DATA does not name a folder of real images")
    return Path(root) / folder


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(check, seconds=60, errors=()):
    """The first true value that `check` returns."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(*errors):
            if value := check():
                return value
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.05)


def wait_for_http(url):
    with httpx2.Client(trust_env=False) as http:
        eventually(lambda: http.get(url).is_success, errors=[httpx2.TransportError])


@contextmanager
def running(command, stop_with=15, **options):
    process = subprocess.Popen(list(map(str, command)), **{"stdout": subprocess.DEVNULL} | options)
    try:
        yield process
    finally:
        process.send_signal(stop_with)
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


class Servers:
    """Postgres, Redis and MinIO. Each call of `settings` gets its own database, queue and bucket."""

    def __init__(self, stack: ExitStack, small_disk=False):
        initdb, redis, minio = Path(need("initdb")).resolve(), need("redis-server"), need("minio")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.postgres, self.redis, self.s3 = free_port(), free_port(), free_port()
        self._secret, self._used = uuid4().hex, 0
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder}
        unprivileged = quiet | ({"user": "nobody"} if os.geteuid() == 0 else {})  # Postgres refuses root
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        environment = {"MINIO_ROOT_USER": "radloop", "MINIO_ROOT_PASSWORD": self._secret, "HOME": str(folder)}
        environment |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
        self._stack, self._processes, self._disk = stack, {}, folder / "s3"
        inside = self._mount_small_disk() if small_disk else []
        postgres = [initdb.with_name("postgres"), "-D", folder / "pg", "-h", "127.0.0.1", "-p", self.postgres]
        self._commands = {
            "minio": (
                [*inside, minio, "server", folder / "s3", "--address", f"127.0.0.1:{self.s3}"],
                quiet | {"env": environment},
            ),
            "redis": (
                [redis, "--port", self.redis, "--bind", "127.0.0.1", "--save", "", "--databases", 100],
                quiet,
            ),
            "postgres": ([*postgres, "-k", "", "-N", 300], unprivileged | {"stop_with": 2}),
        }
        command = [initdb, "-D", folder / "pg", "-U", "radloop", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(command, check=True, **unprivileged)
        for name in self._commands:
            self._start(name)
        wait_for_http(f"http://127.0.0.1:{self.s3}/minio/health/ready")

    def kill(self, name, seconds):
        """With all its children, as when its machine dies. Redis comes back empty."""
        process = self._processes[name]
        psutil.Process(process.pid).suspend()  # so that it starts no more of them
        children = psutil.Process(process.pid).children(recursive=True)
        for each in (*children, process):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()
        time.sleep(seconds)
        self._start(name)

    @contextmanager
    def full_disk(self):
        """Gives a function that fills it up, and again whenever the store has freed some."""
        filler = self._disk / "filler"

        def fill():
            with filler.open("ab", buffering=0) as file, suppress(OSError):
                while True:
                    file.write(bytes(2**22))

        yield fill
        filler.unlink()

    def _start(self, name):
        command, options = self._commands[name]
        self._processes[name] = self._stack.enter_context(running(command, **options))

    def _mount_small_disk(self):
        """In a mount namespace of its own. Returns the start of a command that enters it."""
        self._disk.parent.chmod(0o755)
        self._disk.mkdir()
        script = 'mount -t tmpfs -o size=2g disk "$0" && exec sleep infinity'
        holder = self._stack.enter_context(running([need("unshare"), "-rm", "sh", "-c", script, self._disk]))
        eventually(lambda: psutil.Process(holder.pid).name() == "sleep", 10)
        self._disk = Path(f"/proc/{holder.pid}/root{self._disk}")
        return [need("nsenter"), "-t", holder.pid, "-U", "-m", "--preserve-credentials"]

    def settings(self):
        self._used += 1
        name, server = f"radloop{self._used}", f"postgresql://radloop@127.0.0.1:{self.postgres}"
        connection = eventually(
            lambda: psycopg2.connect(f"{server}/postgres"), errors=[psycopg2.OperationalError]
        )
        connection.autocommit = True
        connection.cursor().execute(f"CREATE DATABASE {name}")
        connection.close()
        return {
            "database_url": f"{server}/{name}",
            "broker_url": f"redis://127.0.0.1:{self.redis}/{self._used}",
            "s3_url": f"http://127.0.0.1:{self.s3}",
            "s3_bucket": name,
            "s3_access_key": "radloop",
            "s3_secret_key": self._secret,
            "secret_key": self._secret,
        }
