import io
import json
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import pytest
from sqlalchemy import select, text

from radloop.backend import Backend
from radloop.errors import Conflict, Invalid
from radloop.platform.database.migrate import migrate
from radloop.platform.keys import load_secret
from radloop.platform.settings import Settings
from radloop.rules.images import storage
from radloop.rules.images.trash import empty_trash
from radloop.rules.instance.setup import prepare
from radloop.tables.base import Base
from radloop.tables.images import Image
from radloop.tables.instance import Instance
from radloop.workflows.upkeep import archive, rows
from radloop.workflows.upkeep.backup import back_up
from radloop.workflows.upkeep.restore import restore
from radloop.workflows.upkeep.verify import verify
from tests.service.test_cycles import add_films, film, label
from tests.support.ct import classic, hounsfield
from tests.support.files import dicom_file, noise, noise_png, picture_file
from tests.support.processes import environment, radloop
from tests.support.site import Site, drain


def ignore(_):
    pass


def backup_of(site, advance=ignore, with_key=True):
    file = io.BytesIO()
    assert back_up(site.backend, file, advance, with_key=with_key) == []
    return file.getvalue()


def restored(data, **settings):
    restore(backend := Backend(Settings(**settings)), io.BytesIO(data), ignore)
    backend.database.engine.dispose()
    return closing(Site(**settings))


def problems(site, **options):
    return verify(site.backend, ignore, **{"quick": False} | options).problems


def every_row(site):
    changed_by_restoring = ("audit_events", "instance", "tokens")
    tables = [each for each in Base.metadata.sorted_tables if each.name not in changed_by_restoring]
    return {table.name: sorted(map(repr, site.query(select(table)))) for table in tables}


def test_a_backup_under_load_restores_the_same_to_either_deployment(own_site, servers, tmp_path):
    site, project = own_site, own_site.project(["Mass"], encoder="resnet18.a1_in1k", encoder_pixels=64)
    doomed = list(add_films(site, project, 60))[-10:]
    label(site, project, range(30))
    site.admin.upload_masks(project, [("0.png", picture_file(255 * (noise((32, 32)) > 9).astype("uint8")))])
    site.admin.upload_images(project, [("named.dcm", dicom_file(PatientID="P1"))])
    scans = site.admin.create_project("ct", modality="ct", findings=["Large"]).id
    volume = site.admin.upload_images(scans, [("a.dcm", each) for each in classic(hounsfield())])[0].image_id
    site.admin.complete(volume)
    site.cycle(project)
    probe, reader, stop = [("a.png", film(True))], site.user("reader", project), threading.Event()
    site.admin.change_user("admin", can_reidentify=True)
    drain(reader, project, lambda task: {"Mass": "uncertain"}, limit=3)
    before = site.exported(project, "reads-jsonl", sources=True)

    def work():
        while not stop.wait(0.01):
            site.admin.upload_images(project, [("new.png", noise_png())])
            drain(reader, project, lambda task: {"Mass": "absent"}, limit=1)

    def discard_once(_):  # after the snapshot, and before most of the objects are copied
        if not stop.is_set():
            site.admin.review(project, "discard", doomed)
            stop.set()

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(work)
        threading.Event().wait(0.3)
        data = backup_of(site, discard_once)
        busy.result()
    after, held_back = site.exported(project, "reads-jsonl", sources=True), site.objects("images")
    assert empty_trash(site.backend) and len(held_back - site.objects("images")) == len(doomed)

    copies = []
    for stores in ({}, servers.settings() | {"secret_key": load_secret(site.backend.settings)}):
        with restored(data, **stores, data_dir=tmp_path / uuid4().hex) as copy:
            copies.append(every_row(copy))
            assert problems(copy) == []
            reads = copy.exported(project, "reads-jsonl", sources=True)
            assert set(before.splitlines()) < set(reads.splitlines()) <= set(after.splitlines())
            assert copy.admin.models(project) == site.admin.models(project)
            assert copy.predict(project, probe) == site.predict(project, probe)
            assert all(map(copy.admin.file, doomed)) and copy.admin.file(volume) == site.admin.file(volume)
            assert (
                copy.admin.upload_images(project, [("again.dcm", dicom_file(PatientID="P1"))])[0].status
                == "accepted"
            )
            assert drain(copy.user("reader", project), project, lambda task: {"Mass": "absent"}, limit=1)
    assert copies[0] == copies[1]


def test_restore_overwrites_nothing_and_takes_no_damaged_file(own_site, new_settings):
    site, project = own_site, own_site.project()
    site.add_images(project, 2)
    data, rows_before = backup_of(site), every_row(site)
    with pytest.raises(Conflict, match="nothing is overwritten"):
        restore(site.backend, io.BytesIO(data), ignore)
    assert every_row(site) == rows_before

    settings = new_settings() | {"secret_key": load_secret(site.backend.settings)}
    prepare(target := Backend(Settings(**settings)))  # as `docker compose up` has done by then
    last = tarfile.open(fileobj=io.BytesIO(data)).getmembers()[-2]  # noqa: SIM115
    flipped = bytearray(data)
    flipped[last.offset_data + 20] ^= 1
    for bad, cause in (
        (flipped, "damaged"),
        (data[: last.offset], "cut off"),
        (b"", "not a radloop"),
        (noise_png(), "not a radloop"),
    ):
        with pytest.raises(Invalid, match=cause):
            restore(target, io.BytesIO(bad), ignore)
    with pytest.raises(Conflict, match="another key"):
        restore(Backend(Settings(**settings | {"secret_key": "x" * 32})), io.BytesIO(data), ignore)
    keyless = backup_of(site, with_key=False)
    assert settings["secret_key"].encode() not in keyless
    with pytest.raises(Conflict, match="without its key"):
        restore(Backend(Settings(**settings | {"secret_key": None})), io.BytesIO(keyless), ignore)
    with restored(keyless, **settings) as copy:
        assert every_row(copy) == rows_before


def test_verify_names_what_is_missing_or_changed(own_site):
    site, project = own_site, own_site.project()
    files = [
        ("a.dcm", dicom_file(PhotometricInterpretation="MONOCHROME1")),
        *((f"{n}.png", noise_png()) for n in range(3)),
    ]
    flipped, lost, edited, labelled = (each.image_id for each in site.admin.upload_images(project, files))
    site.admin.black_out(edited, [(0, 0, 4, 4)])
    site.add_table(project, "file,Mass", "2.png,1")
    assert problems(site) == []
    keys = {
        image: storage.file_key(stored) for image, stored in site.query(select(Image.id, Image.storage_id))
    }
    data = site.backend.objects.get(keys[flipped])
    site.backend.objects.put(keys[flipped], data[:-2] + bytes([data[-2] ^ 1, data[-1]]))
    site.backend.objects.delete(keys[lost])
    with site.backend.database.write() as db:
        db.execute(text("UPDATE labels SET answers = '{}'"))
    found = problems(site)
    assert len(found) == 3 and len(problems(site, quick=True)) == 2
    for image, words in ((flipped, "is damaged"), (lost, "is missing"), (labelled, "not what its reads")):
        assert any(str(image) in each and words in each for each in found)
    assert [item.key for item in back_up(site.backend, io.BytesIO(), ignore, with_key=True)] == [keys[lost]]


def test_data_and_backups_of_the_first_schema_open(new_settings):
    secret = {"secret_key": "k" * 32}
    old, writer = (
        Backend(Settings(**(settings := new_settings() | secret))),
        archive.Writer(file := io.BytesIO()),
    )
    with old.database.write() as db:
        migrate(db, "0001")
        db.execute(Instance.__table__.insert().values(key_fingerprint=old.keys.fingerprint))
        db.execute(
            text(
                "INSERT INTO users (name, folded_name, role, can_reidentify, disabled, created_at) "
                "VALUES ('old', 'old', 'admin', false, false, '2026-12-01 00:00:00')"
            )
        )
        db.execute(
            text(
                "INSERT INTO audit_events (at, action, detail) VALUES ('2026-12-01 00:00:00', 'user.create', '{}')"
            )
        )
        about = {"format": 1, "schema": "0001", "made_at": "", "key_fingerprint": old.keys.fingerprint.hex()}
        writer.add(archive.ABOUT, json.dumps(about).encode())
        for name in ("instance", "users", "audit_events"):
            writer.add(f"tables/{name}/0.json", next(rows.dump(db, rows.reflect(db).tables[name])))
        writer.finish()
    for opened in (closing(Site(**settings)), restored(file.getvalue(), **new_settings() | secret)):
        with opened as site:
            assert (site.admin.me().name, problems(site)) == ("old", [])
            assert site.admin.audit_events(action="audit.begin")[0].detail == {"earlier_events": 1}


@pytest.mark.services
def test_the_commands_with_a_file_and_with_a_pipe(tmp_path):
    variables, file, notes = environment(tmp_path), tmp_path / "all ü.tar", tmp_path / "notes.txt"
    (tmp_path / "old").mkdir()
    notes.write_text("mine")
    with closing(Site(data_dir=tmp_path / "old")) as site:
        site.add_images(site.project(), 2)
        assert "not a backup" in radloop(variables, "backup", notes, "--data-dir", tmp_path / "old").stderr
        assert radloop(variables, "backup", file, "--data-dir", tmp_path / "old").returncode == 0
        piped = radloop(variables, "backup", "-", "--data-dir", tmp_path / "old", text=False).stdout
    assert (file.stat().st_mode & 0o777, notes.read_text()) == (0o600, "mine")
    assert "whole" in radloop(variables, "verify", file).stdout
    assert (
        radloop(variables, "restore", "-", "--data-dir", tmp_path / "new", input=piped, text=False).returncode
        == 0
    )
    assert (
        "nothing is overwritten" in radloop(variables, "restore", file, "--data-dir", tmp_path / "new").stderr
    )
    assert "4 objects" in radloop(variables, "verify", "--data-dir", tmp_path / "new").stdout
    doctor = radloop(variables, "doctor", "--data-dir", tmp_path / "new")
    assert doctor.returncode == 1 and "None is running" in doctor.stdout
