import subprocess
import sys
import zipfile

from tests.support.processes import ROOT


def test_the_wheel_holds_pages_and_migrations(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    packed = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    for package in ("services/api/radloop_api", "migrations/radloop_migrations", "shared/radloop"):
        files = [path for path in (ROOT / package).rglob("*") if path.is_file() and path.suffix != ".pyc"]
        assert {path.relative_to((ROOT / package).parent).as_posix() for path in files} <= packed
