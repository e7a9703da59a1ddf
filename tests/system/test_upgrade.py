"""What a released version stored opens whole. The released code is taken from git, and writes it afresh."""

import io
import json
import os
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing

import pytest

from radloop.backend import Backend
from radloop.platform.settings import Settings
from radloop.workflows.upkeep.restore import restore
from radloop.workflows.upkeep.verify import verify
from radloop_client.client import Client
from tests.support.files import encoder_folder
from tests.support.processes import ROOT
from tests.support.programs import missing, need
from tests.support.site import Site, drain, refused

RELEASED = "f0faccd"
PACKAGES = ("shared", "services/api", "services/worker", "services/scheduler", "client", "migrations", ".")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    code, out = tmp_path_factory.mktemp("released"), tmp_path_factory.mktemp("stored")
    archive = subprocess.run([need("git"), "archive", RELEASED], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"The commit {RELEASED}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(code, filter="data")
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(str(code / each) for each in PACKAGES)}
    script = ROOT / "tests/support/released.py"
    subprocess.run([sys.executable, "-P", script, out, encoder_folder()], cwd=code, env=variables, check=True)
    return out


def test_the_data_folder_opens(stored):
    with closing(sqlite3.connect(stored / "data/radloop.db")) as db:
        assert db.execute("SELECT * FROM alembic_version").fetchall() == [("0002",)]
    with closing(Site(data_dir=stored / "data")) as site:
        check(site, stored)


def test_the_backup_opens(stored, new_settings):
    settings = new_settings()
    if "secret_key" in settings:
        settings["secret_key"] = (stored / "data/secret.key").read_text().strip()
    with (stored / "backup.tar").open("rb") as file:
        restore(Backend(Settings(**settings)), file, lambda _: None)
    with closing(Site(**settings)) as site:
        check(site, stored)


def check(site, stored):
    known, admin = json.loads((stored / "known.json").read_text()), site.admin
    films, read, scans, tables = known["projects"].values()
    assert verify(site.backend, lambda _: None, quick=False).problems == []
    for key, rows in known["labels"].items():
        now = site.labels(int(key))
        assert now.keys() == rows.keys()
        assert all(row.items() <= now[image_id].items() for image_id, row in rows.items())
    # Its table was made before one finding was renamed, and another added.
    again = site.add_table(tables, "file,findings", "0.png,Effusion", "1.png,Mass")
    assert (again.imported, again.changed, again.problems) == (2, 0, [])
    assert len(drain(site.user("reader", tables), tables, lambda _: {"Fracture": "absent"})) == 2
    assert admin.request("GET", f"/projects/{films}/reports").json() == known["reports"]
    for key, (name, probabilities) in known["predictions"].items():
        assert site.predict(int(key), [stored / name])[0].probabilities == pytest.approx(
            probabilities, abs=1e-4
        )

    assert [flag.comment for flag in admin.flags(read)] == ["Free air"]
    assert (admin.status(read).images, admin.status(read).patients, admin.status(read).reads) == (5, 5, 2)
    token, task = known["skipped"]
    assert (
        Client(site.url, token).request("GET", f"/tasks/{task}").json()["skips"][0]["reason"]
        == "poor_quality"
    )
    name, token = known["disabled"]
    admin.change_user(name, disabled=False)
    with refused(401):
        Client(site.url, token).me()

    # The same labels are fitted again, for their thresholds; and CT is prepared again, with the whole chest.
    assert site.cycle(films).model_version == 2
    assert site.cycle(films, recipe="cagan", preset="smoke").generation.trained == 0
    assert site.cycle(scans).serving_version == 2
    assert [model.encoder.get("region") for model in admin.models(scans)] == [None, "chest"]
    assert verify(site.backend, lambda _: None, quick=False).problems == []
