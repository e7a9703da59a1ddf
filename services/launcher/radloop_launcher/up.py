"""`radloop up`: every service on this machine, with no other program needed."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
from filelock import FileLock, Timeout

from radloop.backend import Backend
from radloop.errors import Conflict, RadloopError
from radloop.files import write_durably
from radloop.platform.settings import Settings
from radloop.process import SUPERVISED
from radloop.rules.instance.setup import prepare
from radloop.rules.users.first_admin import ensure_admin
from radloop.rules.users.tokens import issue_api_token, issue_link
from radloop.schemas.users import NewToken
from radloop_client import local
from radloop_client.client import Client
from radloop_launcher.supervisor import Supervisor


def run_up(data_dir: Path | None, port: int | None, *, demo: bool) -> None:
    settings = Settings()
    data_dir = (data_dir or settings.data_dir).expanduser().resolve()
    settings = settings.model_copy(
        update={"data_dir": data_dir, "port": port or settings.port, "host": "127.0.0.1"}
    )
    url = settings.base_url if settings.tls_certificate else settings.local_url  # the name on the certificate
    os.umask(0o077)  # for the services too: nothing in the data folder is for other users
    data_dir.mkdir(parents=True, exist_ok=True)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())

    with _sole_user_of(data_dir):
        _check_port(settings)
        link = _prepare(Backend(settings))
        environment = {"RADLOOP_DATA_DIR": str(data_dir), "RADLOOP_HOST": settings.host, SUPERVISED: "1"}
        environment["RADLOOP_LOG_FORMAT"] = os.environ.get("RADLOOP_LOG_FORMAT") or "text"
        with Supervisor(environment | {"RADLOOP_PORT": str(settings.port)}) as supervisor:
            local.announce(data_dir, url)
            try:
                ready = False
                while not stop.is_set():
                    supervisor.restart_dead()
                    if not ready and (ready := _is_ready(settings.local_url)):
                        _greet(url, data_dir, link)
                        if demo:
                            threading.Thread(target=_demo, args=(url, data_dir), daemon=True).start()
                    time.sleep(0.2 if ready else 0.05)
            finally:
                local.withdraw(data_dir)


@contextmanager
def _sole_user_of(data_dir: Path) -> Iterator[None]:
    try:
        with FileLock(data_dir / "up.lock", blocking=False):
            yield
    except Timeout:
        raise Conflict(f"Another `radloop up` is using {data_dir}.") from None


def _check_port(settings: Settings) -> None:
    try:
        socket.create_server((settings.host, settings.port)).close()
    except OSError as error:
        raise Conflict(
            f"Port {settings.port} cannot be used ({error.strerror}). Choose another with --port."
        ) from None


def _prepare(backend: Backend) -> str | None:
    """Returns a sign-in link for as long as the first admin has no password."""
    prepare(backend, create_key=True)
    token_file = backend.settings.data_dir / local.TOKEN_FILE
    with backend.database.write() as db:
        admin = ensure_admin(db)
        if not token_file.exists():
            # It does not expire: it lies beside the secret key, which could make another.
            issued = issue_api_token(db, admin, NewToken(label=local.TOKEN_FILE), None, by=None)
            write_durably(token_file, issued.token.encode())
        link = None if admin.has_password else issue_link(db, admin, backend.settings.base_url, by=None).url
    backend.database.engine.dispose()
    return link


def _is_ready(url: str) -> bool:
    try:
        return httpx2.get(f"{url}/health", trust_env=False, verify=False).is_success  # nothing secret is sent
    except httpx2.TransportError:
        return False


def _greet(url: str, data_dir: Path, link: str | None) -> None:
    lines = [
        f"radloop is ready at {url}",
        f"  Data:       {data_dir}",
        f"  API token:  {data_dir / local.TOKEN_FILE}",
    ]
    if link:
        lines.append(f"  Sign in with this one-time link:\n\n    {link}\n")
    print(*lines, "Press Ctrl-C to stop.", sep="\n", flush=True)


def _demo(url: str, data_dir: Path) -> None:
    from radloop_launcher.demo.run import run_demo

    try:
        with Client(url, (data_dir / local.TOKEN_FILE).read_text()) as client:
            run_demo(client)
    except RadloopError as error:
        print(f"The demo stopped: {error}", flush=True)
