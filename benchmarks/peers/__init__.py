"""radloop beside other tools, in one run. Each peer has a virtual environment of its own, made at first use."""

import os
import subprocess
import sys
from pathlib import Path

from platformdirs import user_cache_path

_PACKAGES = {
    "label-studio": ["label-studio==1.23.2", "gunicorn"],
    "active-learning": ["baal==2.1.0", "scikit-activeml==1.0.1", "torchvision"],
}
_INSIDE = "RADLOOP_BENCHMARK_ISOLATED"


def programs_of(peer):
    folder = Path(os.environ.get("PEERS_DIR") or user_cache_path("radloop-peers")) / peer
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *_PACKAGES[peer]], check=True)
        (folder / "installed").touch()
    return folder / "bin"


def keep_to_loopback():
    """Run this command again in a network namespace, since a peer may listen widely or report on its use. Needs root."""
    if not os.environ.get(_INSIDE):
        command = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *sys.orig_argv]
        os.execvpe("unshare", command, os.environ | {_INSIDE: "1"})
