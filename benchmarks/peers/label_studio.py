"""First start, and next case with save, against Label Studio. Both are on Postgres.

python -m benchmarks.peers.label_studio
"""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from statistics import median
from urllib.parse import urlsplit

import httpx2

from benchmarks.peers import keep_to_loopback, programs_of
from benchmarks.sites import seeded_project, start_site
from benchmarks.timing import seconds, spread
from radloop.schemas.projects import PRESETS, Preset
from tests.support.programs import Servers, eventually, free_port, need, running

IMAGES, FINDINGS, TOKEN = 20_000, PRESETS[Preset.NIH]["findings"], "0" * 40
FORM = f"""<View><Image name="image" value="$image"/><Choices name="findings" toName="image" choice="multiple">
{"".join(f'<Choice value="{name}"/>' for name in FINDINGS)}</Choices></View>"""


def label_studio(stack, programs, database_url):
    """Returns the seconds that its first start took, and a client."""
    folder, port = stack.enter_context(tempfile.TemporaryDirectory()), free_port()
    variables = dict.fromkeys(("COLLECT_ANALYTICS", "LATEST_VERSION_CHECK", "DEBUG"), "false")
    variables |= {
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
        "LOG_LEVEL": "ERROR",
        "LABEL_STUDIO_BASE_DATA_DIR": folder,
    }
    if database := database_url and urlsplit(database_url):
        variables |= {"DJANGO_DB": "default", "POSTGRE_HOST": "127.0.0.1", "POSTGRE_PORT": str(database.port)}
        variables |= {"POSTGRE_USER": "radloop", "POSTGRE_NAME": database.path[1:]}
    options = {
        "env": os.environ | variables | {"DJANGO_SETTINGS_MODULE": "label_studio.core.settings.label_studio"},
        "stderr": subprocess.DEVNULL,
    }
    http = httpx2.Client(
        base_url=f"http://127.0.0.1:{port}",
        headers={"Authorization": f"Token {TOKEN}"},
        timeout=900,
        trust_env=False,
    )

    def wait():
        eventually(lambda: http.get("/health/").is_success, 150, [httpx2.TransportError])

    command = [
        programs / "label-studio",
        "start",
        "--no-browser",
        "--internal-host",
        "127.0.0.1",
        "--port",
        port,
    ]
    command += [
        "--username",
        "benchmark@example.com",
        "--password",
        TOKEN,
        "--user-token",
        TOKEN,
        "--enable-legacy-api-token",
    ]
    with running(command, **options):
        took = seconds(wait)
    if not database:
        return took, http
    # Its own command is Django's development server. A team would put a real one in its place.
    package = next(programs.parent.glob("lib/*/site-packages/label_studio"))
    command = [
        programs / "gunicorn",
        "--chdir",
        package,
        "--bind",
        f"127.0.0.1:{port}",
        "--workers",
        2,
        "--timeout",
        900,
    ]
    stack.enter_context(running([*command, "core.wsgi:application"], **options))
    wait()
    return took, http


def main(programs):
    for production in (False, True):
        with ExitStack() as stack:
            servers = Servers(stack) if production else None
            database_url = servers and servers.settings()["database_url"]
            started = time.perf_counter()
            site = start_site(stack, production=production, servers=servers)
            ours = time.perf_counter() - started
            time.sleep(8)  # our worker is still importing torch
            theirs, http = label_studio(stack, programs, database_url)
            print(
                f"First start on {'Postgres' if production else 'SQLite'}: {ours:.1f} s against {theirs:.1f} s, {theirs / ours:.1f}x",
                flush=True,
            )
            if production:
                compare_reading(site, http)


def compare_reading(site, http):
    their_project = (
        http.post("/api/projects/", json={"title": "chest", "label_config": FORM})
        .raise_for_status()
        .json()["id"]
    )
    for start in range(0, IMAGES, 5000):
        tasks = [{"image": f"/films/{n}.png"} for n in range(start, start + 5000)]
        http.post(f"/api/projects/{their_project}/import", json=tasks).raise_for_status()
    project = seeded_project(site, IMAGES, embedded=False)
    port = site.backend.database.engine.url.port
    subprocess.run(
        [
            need("vacuumdb"),
            "--all",
            "--analyze",
            "--quiet",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-U",
            "radloop",
        ],
        check=True,
    )
    reader, answers = site.user("reader", project), dict.fromkeys(FINDINGS, "absent") | {"Mass": "present"}
    result = [
        {"from_name": "findings", "to_name": "image", "type": "choices", "value": {"choices": ["Mass"]}}
    ]

    def theirs():
        task = http.get(f"/api/projects/{their_project}/next/").raise_for_status().json()["id"]
        http.post(f"/api/tasks/{task}/annotations/", json={"result": result}).raise_for_status()

    def ours():
        reader.submit_read(reader.next_task(project).task_id, answers)

    times = {ours: [], theirs: []}
    for _ in range(5):
        for work, taken in times.items():
            taken += [seconds(work) for _ in range(20)]
    print(f"Next case and save, {IMAGES:,} images: {spread(times[ours])}, against {spread(times[theirs])}")
    print(f"{median(times[theirs]) / median(times[ours]):.1f}x")


if __name__ == "__main__":
    installed = programs_of("label-studio")
    keep_to_loopback()
    main(installed)
