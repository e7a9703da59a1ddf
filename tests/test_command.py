"""The `radloop` command, against a server in this process."""

import csv
import stat
import sys

import pytest

from radloop.errors import Unavailable
from radloop_client import Client
from radloop_client.file_map import FileMap
from radloop_client.watching import watch
from radloop_launcher.commands import main
from tests.support.files import dicom_file, noise_png, zip_file
from tests.support.site import unique


@pytest.fixture
def site(embedded_site):
    return embedded_site


@pytest.fixture
def radloop(site, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("RADLOOP_URL", site.url)
    monkeypatch.setenv("RADLOOP_TOKEN", site.token)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["radloop", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        output = "".join(capfd.readouterr()) + str(stopped.value.code or "")
        assert bool(stopped.value.code) == fails, output
        return output

    return run


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def file_map(folder, project):
    with (folder / f"radloop-import-{project}.csv").open(newline="") as file:
        return {row["file"]: row for row in csv.DictReader(file)}


def test_import_with_a_table_then_export(site, radloop, tmp_path):
    name = unique("My [b]project")
    radloop("project", "create", name, "--finding", "Effusion", "--finding", "Mass")
    project = site.admin.find_project(name).id
    images = {"films/=a.png": noise_png(), "films/sub dir/b.dcm": dicom_file(), "films/c.png": b"broken"}
    write(tmp_path, images | {"t.csv": b"file;patient;findings\n=a.png;1;Mass\nb;1;No Finding\nz.png;2;Mass"})
    output = radloop("import", name, "films", "--labels", "t.csv")
    assert "2 accepted, 1 rejected" in output
    assert "Row 4 (z.png): No image has this name." in output
    assert site.admin.status(project).patients == 1
    mapped = file_map(tmp_path, project)
    assert stat.S_IMODE((tmp_path / f"radloop-import-{project}.csv").stat().st_mode) == 0o600
    radloop("export", name, "-o", "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == site.exported(project)
    assert {key: row["Mass"] for key, row in site.labels(project).items()} == {
        mapped["films/=a.png"]["image_id"]: "1",
        mapped["films/sub dir/b.dcm"]["image_id"]: "0",
    }


def test_an_interrupted_import_resumes(site, radloop, tmp_path, monkeypatch):
    project, sent, upload = site.project(), [], Client.upload_images
    write(tmp_path, {f"films/{n:03}.png": noise_png() for n in range(150)})

    def flaky(self, project, files, patients, cohort):
        if files[0][0] == "films/128.png" and "failed" not in sent:
            sent.append("failed")
            raise Unavailable("The connection failed.")
        sent.extend(name for name, _ in files)
        return upload(self, project, files, patients)

    monkeypatch.setattr(Client, "upload_images", flaky)
    assert "connection failed" in radloop("import", project, "films", fails=True)
    assert "128 of these files had been sent" in radloop("import", project, "films")
    assert len(sent) == len(set(sent)) == 151
    assert len(file_map(tmp_path, project)) == site.admin.status(project).images == 150

    other = site.project()  # the map of one project says nothing about another
    radloop("import", other, "films", "--map", f"radloop-import-{project}.csv")
    assert site.admin.status(other).images == 150


def test_labels_from_folders(site, radloop, tmp_path):
    project, both = site.project(), noise_png()
    files = {"MASS/1.png": noise_png(), "normal/x/1.png": noise_png(), "misc/1.png": noise_png()}
    write(tmp_path / "set", files | {"MASS/2.png": both, "effusion/2.png": both})
    assert "(set/misc/1.png): No folder" in radloop("import", project, "set", "--labels-from-folders")
    mapped, labels = file_map(tmp_path, project), site.labels(project)
    rows = [
        labels[mapped[f"set/{name}"]["image_id"]] for name in ("MASS/1.png", "normal/x/1.png", "MASS/2.png")
    ]
    assert [(row["Effusion"], row["Mass"]) for row in rows] == [("0", "1"), ("0", "0"), ("1", "1")]
    assert len(labels) == 3


def test_mistakes_are_named_before_anything_is_sent(site, radloop, tmp_path):
    project = site.project()
    write(tmp_path, {"films/a.png": noise_png(), "bad.csv": b"x,y\n1,2"})
    assert "Its headings are 'x', 'y'" in radloop(
        "import", project, "films", "--labels", "bad.csv", fails=True
    )
    assert "No folder is named" in radloop("import", project, "films", "--labels-from-folders", fails=True)
    assert "not an import map" in radloop("import", project, "films", "--map", "bad.csv", fails=True)
    assert "no file or folder" in radloop("import", project, "flims", fails=True)
    assert "no project 'nope'" in radloop("import", "nope", "films", fails=True)
    assert site.admin.status(project).images == 0


def test_users_and_settings(site, radloop):
    project, name = site.project(), unique("reader")
    assert "/welcome#" in radloop("user", "add", name, "--project", project)
    reader = Client(site.url, radloop("user", "token", name).strip())
    assert [each.id for each in reader.projects()] == [project]
    radloop("project", "set", project, "batch_size=7", "views=pa, ap", "timetable=")
    settings = site.admin.find_project(project).settings
    assert (settings.batch_size, settings.views, settings.timetable) == (7, ["PA", "AP"], None)
    assert "batch_size" in radloop("project", "set", project, "batch_size=0", fails=True)


def test_a_watched_folder_waits_for_whole_files_and_outlasts_the_share(site, tmp_path):
    project, folder, whole = site.admin.find_project(site.project()), tmp_path / "inbox", noise_png()
    write(folder, {"a.png": whole[:60], "bad.png": b"broken"})
    rounds = watch(site.admin, project, [folder], FileMap(folder / "map.csv", project.uid), interval=0)

    def next_round():
        return {result.file: result.status for result in next(rounds)}

    assert next_round() == {}
    write(folder, {"a.png": whole})
    assert next_round() == {"inbox/bad.png": "rejected"}
    assert next_round() == {"inbox/a.png": "accepted"}
    assert next_round() == {}
    folder.rename(tmp_path / "away")
    assert "no file or folder" in next(rounds)
    (tmp_path / "away").rename(folder)
    write(folder, {"bad.png": noise_png()})
    assert (next_round(), next_round()) == ({}, {"inbox/bad.png": "accepted"})
    assert (folder / "a.png").read_bytes() == whole


def test_a_cd_as_a_folder_and_the_review_of_held_images(site, radloop, tmp_path):
    project = site.project()
    cd = {"DICOMDIR": b"", "DICOM/IM1": dicom_file(), "DICOM/IM2": dicom_file(BurnedInAnnotation="YES")}
    write(tmp_path / "cd", cd | {"DICOM/._IM1": b"\0\5", "viewer/logo.png": noise_png(), "viewer.exe": b"MZ"})
    assert "4 skipped, 1 accepted, 1 held" in radloop("import", project, "cd")
    assert "1 of 1" in radloop("images", "list", project, "--where", "status=held")
    assert "changed: 1" in radloop("images", "review", project, "release", "--where", "status=held")
    assert "is a zip" in radloop("export", project, "--format", "sr", fails=True)


def test_tables_among_the_images_are_previewed_imported_and_undone(site, radloop, tmp_path):
    project = site.project()
    tables = {
        "set/Data_Entry.csv": b"Image Index,Finding Labels,Sex\na.png,Effusion|Mass,F\nb.png,No Finding,M",
        "set/more.zip": zip_file(
            {"BBox.csv": b"Image Index,Finding Label,Bbox [x,y,w,h],,,\na.png,Mass,0,0,512,512"}
        ),
        "set/test_list.txt": b"b.png",
        "set/notes.txt": b"Two films.",
    }
    write(tmp_path, tables | {"set/a.png": noise_png(), "set/b.png": noise_png()})
    assert "which --tables imports: set/Data_Entry.csv" in radloop("import", project, "set")
    assert site.labels(project) == {}
    radloop("import", project, "set", "--tables")
    [image] = site.admin.images(project, finding="Effusion").images
    assert (len(image.imported_boxes), site.admin.images(project, split="test", labelled=True).total > 0) == (
        1,
        True,
    )

    options = ["--rename", "Effusion=other", "--keep", "Sex", "--cohort", "Far"]
    preview = radloop("labels", project, "set/Data_Entry.csv", *options, "--dry-run", "--problems", "p.csv")
    assert "Images that would lose earlier labels: 1" in preview
    assert (tmp_path / "p.csv").read_text().startswith("kind,row")
    assert "2 in external" in radloop("labels", project, "set/Data_Entry.csv", *options)
    assert "1 of 1" in radloop("images", "list", project, "--where", "field=Sex=F")
    radloop("undo", project, site.admin.imports(project)[0].id, "--yes")
    assert "undone" in radloop("imports", project)
    assert site.admin.images(project, finding="Effusion").images == [image]
