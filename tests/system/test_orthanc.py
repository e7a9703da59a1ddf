"""A real PACS, pushing to `radloop up` and queried by it.

Orthanc listens on every address, so the scenario runs in a network namespace that has only loopback.
"""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx2

from tests.support.files import dicom_file
from tests.support.processes import BIN, ROOT, Up
from tests.support.programs import eventually, missing, need, running
from tests.support.site import refused

PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


def test_orthanc_pushes_and_is_queried(tmp_path):
    need("Orthanc")
    isolate = [need("unshare"), "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if not PLUGIN.exists() or subprocess.run([*isolate, "true"]).returncode:
        missing("Orthanc's DICOMweb plugin, or support for network namespaces,")
    subprocess.run([*isolate, sys.executable, "-m", __name__, tmp_path], cwd=ROOT, check=True, timeout=300)


def scenario(stack, folder):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    subprocess.run([need("ip"), "link", "set", "lo", "up"], check=True)
    configuration = {
        "StorageDirectory": str(folder / "orthanc"),
        "DicomAet": "ORTHANC",
        "AuthenticationEnabled": True,
        "RegisteredUsers": {"radloop": "a password"},
        "Plugins": [str(PLUGIN)],
        "DicomModalities": {"radloop": ["PUSHED", "127.0.0.1", 11112]},
    }
    (folder / "orthanc.json").write_text(json.dumps(configuration))
    stack.enter_context(running([need("Orthanc"), folder / "orthanc.json"], stderr=subprocess.DEVNULL))
    peer = {"url": "http://127.0.0.1:8042/dicom-web", "username": "radloop", "password": "a password"}
    settings = {f"pacs__main__{key}": value for key, value in peer.items()} | {
        "pacs__locked__url": peer["url"]
    }
    up = Up(
        stack,
        folder,
        dicom_port=11112,
        dicom_callers="ORTHANC@127.0.0.1",
        dicom_titles="PUSHED=1",
        **settings,
    )
    pushed, pulled = up.project(), up.project()

    orthanc = stack.enter_context(
        httpx2.Client(
            base_url="http://127.0.0.1:8042", auth=("radloop", "a password"), trust_env=False, timeout=60
        )
    )
    eventually(lambda: orthanc.get("/system").is_success, errors=[httpx2.TransportError])
    files = [dicom_file(Modality="CR" if n < 23 else "DX", PatientName="ZQXPLANT") for n in range(25)]
    instances = [orthanc.post("/instances", content=file).json()["ID"] for file in files]

    orthanc.post("/modalities/radloop/echo", json={}).raise_for_status()
    assert orthanc.post("/modalities/radloop/store", json=instances[:5]).json()["FailedInstancesCount"] == 0
    up.kill("api")  # what was acknowledged is durable
    assert eventually(lambda: up.admin.status(pushed).images, errors=[Exception]) == 5

    query = {"Modality": "CR", "PatientName": "ZQX*"}
    with refused(403, "can_reidentify"):
        list(up.admin.pull(pulled, "main", query))
    up.admin.change_user("admin", can_reidentify=True)
    command = [BIN / "radloop", "pull", str(pulled), "main", "Modality=CR", "PatientName=ZQX*"]
    assert subprocess.check_output(command, env=up.environment, text=True).strip() == "23 accepted"
    assert [result.status for result in up.admin.pull(pulled, "main", query)] == ["duplicate"] * 23
    for pacs, asked, status, cause in [
        ("locked", query, 502, "401"),
        ("other", query, 404, "main"),
        ("main", {"Modalty": "CR"}, 422, "not a DICOM keyword"),
    ]:
        with refused(status, cause):
            list(up.admin.pull(pulled, pacs, asked))
    stored = b"".join(path.read_bytes() for path in [up.log, *up.data_dir.rglob("*")] if path.is_file())
    assert b"ZQXPLANT" not in stored
    assert b"ZQX*" not in stored


if __name__ == "__main__":
    with ExitStack() as stack:
        scenario(stack, Path(sys.argv[1]))
