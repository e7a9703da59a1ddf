import subprocess
import sys
import tomllib
import zipfile
from contextlib import closing

from tests.support.files import noise, picture_file
from tests.support.processes import ROOT
from tests.support.site import Site


def test_the_wheel_holds_pages_and_migrations(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    packed = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    for package in ("services/api/radloop_api", "migrations/radloop_migrations", "shared/radloop"):
        files = [path for path in (ROOT / package).rglob("*") if path.is_file() and path.suffix != ".pyc"]
        assert {path.relative_to((ROOT / package).parent).as_posix() for path in files} <= packed


def test_the_client_alone_installs_and_drives_a_server(tmp_path):
    bin_folder = tmp_path / "venv/bin"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bin_folder.parent], check=True)
    pip = [sys.executable, "-m", "pip", "--python", bin_folder / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", ROOT / "client"], check=True)
    installed = subprocess.run([*pip, "list"], capture_output=True, text=True).stdout.lower()
    assert "radloop-client" in installed
    assert not any(name in installed for name in ("torch", "numpy", "sqlalchemy", "psycopg"))

    (tmp_path / "films").mkdir()
    (tmp_path / "films/a.png").write_bytes(picture_file(noise()))
    (tmp_path / "labels.csv").write_text("file,patient,Mass\na.png,7,1\n")
    (tmp_path / "data").mkdir()
    with closing(Site(data_dir=tmp_path / "data")) as site:
        token = site.admin.create_token(site.admin.me().name).token

        def radloop(*arguments):
            variables = {"RADLOOP_URL": site.url, "RADLOOP_TOKEN": token}
            command = [bin_folder / "radloop", *arguments]
            return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)

        radloop("project", "create", "chest", "--finding", "Mass")
        radloop("import", "chest", "films", "--labels", "labels.csv")
        assert "1 labelled" in radloop("status", "chest")
        assert [row["Mass"] for row in site.labels(site.admin.find_project("chest").id).values()] == ["1"]
        assert "backup" not in radloop("--help")


def test_the_client_asks_for_the_same_versions_as_the_server():
    server, client = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "client")
    )
    assert client["version"] == server["version"]
    assert set(client["dependencies"]) < set(server["dependencies"])
