"""How commands find the instance that `radloop up` runs on this machine."""

import os
from pathlib import Path

from platformdirs import user_data_path, user_state_path

from radloop.errors import Unavailable
from radloop.files import write_durably

TOKEN_FILE = "admin.token"
_URL_FILE = "url"


def announce(data_dir: Path, url: str) -> None:
    write_durably(data_dir / _URL_FILE, url.encode())
    _pointer().parent.mkdir(parents=True, exist_ok=True)
    write_durably(_pointer(), os.fsencode(data_dir))


def withdraw(data_dir: Path) -> None:
    """Once the port is free anyone may take it, and must not be sent the admin's token."""
    (data_dir / _URL_FILE).unlink(missing_ok=True)


def find_server() -> tuple[str, str]:
    """The URL and token: from RADLOOP_URL and RADLOOP_TOKEN, else those of the local instance."""
    url = os.environ.get("RADLOOP_URL", "").rstrip("/")
    token = os.environ.get("RADLOOP_TOKEN", "").strip()
    if url and token:
        return url, token
    data_dir = local_data_dir()
    local_url = (data_dir / _URL_FILE).read_text() if (data_dir / _URL_FILE).exists() else None
    if url and url != local_url:  # the local token is for the local server alone
        raise Unavailable("RADLOOP_URL is set, so RADLOOP_TOKEN must be too.")
    if not local_url:
        raise Unavailable(
            "No local server is running. Start `radloop up`, or set RADLOOP_URL and RADLOOP_TOKEN."
        )
    return local_url, token or (data_dir / TOKEN_FILE).read_text().strip()


def local_data_dir() -> Path:
    if named := os.environ.get("RADLOOP_DATA_DIR"):
        return Path(named)
    last_started = Path(os.fsdecode(_pointer().read_bytes())) if _pointer().exists() else None
    return last_started if last_started and (last_started / _URL_FILE).exists() else user_data_path("radloop")


def _pointer() -> Path:
    return user_state_path("radloop") / "last-data-dir"
