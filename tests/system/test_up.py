import os
import re
import signal
import socket
import stat
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from tests.support.ct import classic, hounsfield
from tests.support.processes import BIN, Up, environment, radloop
from tests.support.programs import eventually
from tests.support.site import drain


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def up(tmp_path):
    with ExitStack() as stack:
        yield Up(stack, tmp_path)


def test_first_start_then_ctrl_c_then_kill(up, tmp_path):
    for secret in ("admin.token", "secret.key", "radloop.db"):
        assert stat.S_IMODE(os.stat(up.data_dir / secret).st_mode) == 0o600  # noqa: PTH116
    [link] = re.findall(r"/welcome#(\S+)", up.log.read_text())
    with up.anonymous() as http:
        assert http.post("/api/v1/session/link", json={"token": link}).json()["role"] == "admin"
    project = up.project()
    up.add_images(project, 2)
    drain(up.admin, project)
    assert "2 labelled" in radloop(up.environment, "status", project).stdout  # it finds the local instance
    assert (
        "TOKEN must be too"
        in radloop(up.environment | {"RADLOOP_URL": "http://127.0.0.1:9"}, "status", 1).stderr
    )
    assert "Another `radloop up`" in radloop(up.environment, "up", "--data-dir", up.data_dir).stderr

    children = up.children()
    assert len(children) == 3
    up.process.send_signal(signal.SIGINT)
    assert up.process.wait(10) == 0
    assert all(map(gone, children))
    assert "Traceback" not in up.log.read_text()

    up.start()
    assert len(up.labels(project)) == 2
    children = up.children()
    up.process.kill()
    eventually(lambda: all(map(gone, children)), 20)


def test_mistakes_at_start_are_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        failed = radloop(
            environment(tmp_path), "up", "--data-dir", tmp_path, "--port", taken.getsockname()[1]
        )
    assert (failed.returncode, "--port" in failed.stderr) == (1, True)
    failed = radloop(environment(tmp_path, secret_key="short"), "up", "--data-dir", tmp_path)
    assert "RADLOOP_SECRET_KEY" in failed.stderr
    assert "No local server" in radloop(environment(tmp_path, data_dir=tmp_path), "project", "list").stderr


@pytest.mark.slow
def test_the_demo_shows_a_rising_curve_and_leaves_tasks(tmp_path):
    with ExitStack() as stack:
        up = Up(stack, tmp_path, "--demo")
        eventually(lambda: re.search("has finished|stopped", up.log.read_text()), 600)
        curve = [point.macro_auc.value for point in up.admin.curve(1)]
        assert len(curve) >= 5
        assert curve[-1] > max(0.9, curve[0] + 0.1)
        assert up.admin.next_task(1)
        assert {each.present for each in up.admin.status(2).findings.values()} == {4}
        assert up.admin.next_task(2)


def test_ct_by_the_command_and_by_the_schedulers_clock(tmp_path):
    whole, broken = classic(hounsfield()), classic(hounsfield(14))
    for folder, files in (("good", whole), ("gap", broken[:4] + broken[10:])):
        (tmp_path / "scans" / folder / "DICOM").mkdir(parents=True)
        for n, file in enumerate(files):
            (tmp_path / f"scans/{folder}/DICOM/IM{n}").write_bytes(file)
    (tmp_path / "labels.csv").write_text("scan,label\ngood,Miliary\n")
    with ExitStack() as stack:
        up = Up(stack, tmp_path, series_quiet_seconds=1)
        project = up.admin.create_project(
            "tb", preset="tuberculosis-types", settings={"automatic_cycles": False}
        ).id
        command = [BIN / "radloop", "import", "tb", "scans", "--labels", "labels.csv"]
        done = subprocess.run(
            command, cwd=tmp_path, env=up.environment, capture_output=True, text=True, check=True
        )
        assert "Volumes: 1." in done.stdout and "Labels for 1 images" in done.stdout
        assert "Slices are missing" in done.stderr
        results = up.admin.upload_images(project, [("a.dcm", each) for each in classic(hounsfield())])
        assert eventually(lambda: up.admin.next_task(project)).image_id == results[0].image_id
