"""DICOM in, against Orthanc: store, de-identify, and render at 512 pixels. Each has two requests in flight.

python -m benchmarks.peers.orthanc
"""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2

from benchmarks.peers import keep_to_loopback
from benchmarks.sites import radiographs, start_site
from benchmarks.timing import in_turns
from radloop.platform.database.engine import chunks
from tests.support.programs import need, running, wait_for_http


def main(stack):
    sites = {name: start_site(stack, production=name == "production") for name in ("up", "production")}
    folder = sites["up"].folder
    configuration = {
        "StorageDirectory": str(folder / "orthanc"),
        "AuthenticationEnabled": False,
        "HttpCompressionEnabled": False,
    }
    (folder / "orthanc.json").write_text(json.dumps(configuration))
    stack.enter_context(running([need("Orthanc"), folder / "orthanc.json"], stderr=subprocess.DEVNULL))
    wait_for_http("http://127.0.0.1:8042/system")
    http = httpx2.Client(base_url="http://127.0.0.1:8042", trust_env=False, timeout=120)
    pool = stack.enter_context(ThreadPoolExecutor(2))
    time.sleep(12)  # our workers are still importing torch

    def to_orthanc(file):
        study = http.post("/instances", content=file).raise_for_status().json()["ParentStudy"]
        clean = (
            http.post(f"/studies/{study}/anonymize", json={"KeepSource": False})
            .raise_for_status()
            .json()["ID"]
        )
        [instance] = http.get(f"/studies/{clean}/instances").json()
        http.get(
            f"/instances/{instance['ID']}/rendered?width=512&height=512", headers={"Accept": "image/png"}
        ).raise_for_status()

    def to_radloop(site, files):
        project, size = site.project(), min(64, 2**26 // len(files[0]))  # the batches of `radloop import`
        for results in pool.map(
            lambda some: site.admin.upload_images(project, [("film", each) for each in some]),
            chunks(files, size),
        ):
            assert {each.status for each in results} == {"accepted"}

    for side, count in ((2500, 30), (1024, 64), (320, 128)):
        files = radiographs(count, side)
        ours = {name: lambda site=site, files=files: to_radloop(site, files) for name, site in sites.items()}
        times = in_turns(orthanc=lambda files=files: list(pool.map(to_orthanc, files)), **ours)
        rates = ", ".join(
            f"{name} {count / took:.1f}/s ({times['orthanc'] / took:.1f}x)" for name, took in times.items()
        )
        print(f"{side} px: {rates}", flush=True)


if __name__ == "__main__":
    keep_to_loopback()
    with ExitStack() as stack:
        main(stack)
