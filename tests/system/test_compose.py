"""No Docker engine is needed: the file is checked here, and its commands run in test_services."""

import json
import os
import subprocess

from tests.support.processes import ROOT
from tests.support.programs import need


def config(env_file):
    command = [
        need("docker-compose"),
        "--env-file",
        env_file,
        "--profile",
        "gpu",
        "config",
        "--format",
        "json",
    ]
    return subprocess.run(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)


def test_there_is_no_default_secret(tmp_path):
    (tmp_path / "empty").touch()
    assert "run make .env" in config(tmp_path / "empty").stderr


def test_the_services_are_confined_and_checked(tmp_path):
    subprocess.run(["make", "--file", ROOT / "Makefile", ".env"], cwd=tmp_path, check=True)
    services = json.loads(config(tmp_path / ".env").stdout)["services"]
    assert [name for name, service in services.items() if service.get("ports")] == ["api"]
    assert "USER 10001" in (ROOT / "Dockerfile").read_text()
    for name, service in services.items():
        if service.get("restart") == "unless-stopped":
            assert service["healthcheck"]["test"], name
            assert service.get("user", "10001" if "build" in service else "root") != "root", name
    with_key = {
        name for name, service in services.items() if "RADLOOP_SECRET_KEY" in service.get("environment", {})
    }
    assert with_key == {"api", "migrations"}
