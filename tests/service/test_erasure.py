"""Erasing a patient, and clearing away what is no longer needed."""

from datetime import timedelta

import pytest
from sqlalchemy import select, update
from sqlalchemy.exc import DBAPIError

from radloop.rules.backup_holds import holding_deletions
from radloop.rules.embeddings.shards import shard_key
from radloop.rules.images import storage
from radloop.rules.images.trash import empty_trash
from radloop.tables.base import Base, utcnow
from radloop.tables.embeddings import Embedding
from radloop.tables.images import Image, ImageName, SourceLink
from radloop.tables.jobs import Job, checkpoint_prefix
from radloop.tables.labels import Read
from radloop.tables.projects import Project
from radloop.workflows.upkeep import sweep
from tests.service.test_backup import problems
from tests.service.test_cycles import film, label
from tests.service.test_jobs import claim
from tests.service.test_synthetic import CAGAN, start, synthetic
from tests.support.ct import classic, hounsfield
from tests.support.files import dicom_file, noise_png
from tests.support.site import ABSENT, refused


def test_everything_made_from_a_patient_goes_and_the_models_that_saw_them_are_listed(own_site):
    site, admin, project = own_site, own_site.admin, start(own_site, 0)
    admin.upload_images(
        project, [(f"{n}.png", film(n % 2)) for n in range(40)], [f"P{n // 2}" for n in range(40)]
    )
    label(site, project, range(40))
    site.cycle(project)
    site.cycle(project, **CAGAN)
    site.cycle(project)
    source = synthetic(site, project)[0].provenance.source_id
    every = admin.images(project).images
    [number] = [each.patient_id for each in every if each.id == source]
    theirs = {each.id for each in every if each.patient_id == number}
    admin.change_user("admin", can_reidentify=True)
    [name] = {each.get("patient_id") for each in admin.request("GET", f"/images/{source}/source").json()} - {
        None
    }
    stored = site.query(select(Image.storage_id, Image.pixel_digest).where(Image.id.in_(theirs)))
    places = site.query(
        select(Embedding.space, Embedding.shard, Embedding.row).where(Embedding.image_id.in_(theirs))
    )
    vectors = [site.backend.objects.get(shard_key(space, shard)) for space, shard, _ in places]
    width = 2 * 1024
    vectors = [
        data[8 + int.from_bytes(data[:8], "little") :][row * width :][:width]
        for data, (_, _, row) in zip(vectors, places, strict=True)
    ]
    shards = lambda: b"".join(map(site.backend.objects.get, site.objects("embeddings")))  # noqa: E731
    assert len(vectors) == len(theirs) and all(each in shards() for each in vectors)

    [planned] = admin.erase_patient(patient_id=name, dry_run=True).projects
    assert admin.file(source)
    running = claim(site, admin.start_cycle(project).id)
    erasure = admin.erase_patient(patient_id=f" {name.lower()} ")
    assert erasure.files_deleted and erasure.projects == [planned]
    assert (planned.images, planned.synthetic_images, planned.models[0], planned.generators) == (
        2,
        len(theirs) - 2,
        1,
        [1],
    )
    assert admin.cycle(running.job.id).state == "cancelled"
    everything = site.everything_stored()
    for storage_id, digest in stored:
        assert not site.objects() & set(storage.keys_of(storage_id)) and digest not in everything
    assert site.backend.keys.patient(name) not in everything and not any(each in shards() for each in vectors)
    for table in (SourceLink, ImageName, Embedding):
        assert site.query(select(table.image_id).where(table.image_id.in_(theirs))) == []
    assert admin.synthetic(project).generators[0].state == "withdrawn"
    [event] = admin.audit_events(action="patient.erase")
    assert event.detail["models"] == planned.models and name not in event.model_dump_json()
    with refused(404, "No image"):
        admin.erase_patient(patient_id=name)
    assert len(site.labels(project)) == 38 and problems(site) == []
    fresh = site.cycle(project).model_version
    assert admin.models(project)[fresh - 1].training_labels == admin.models(project)[0].training_labels - 2


def test_every_project_and_every_word_about_them(own_site):
    site, admin, raster = own_site, own_site.admin, noise_png()
    first, unnamed = site.project(), site.project()
    scans = admin.create_project("ct", modality="ct", findings=["Large"]).id
    admin.upload_images(first, [("a.png", raster), ("b.dcm", dicom_file(PatientID="77"))], ["77", ""])
    admin.upload_images(unnamed, [("copy.png", raster)])
    admin.upload_images(
        scans, [("a.dcm", each) for each in classic(hounsfield())], ["77"] * len(classic(hounsfield()))
    )
    reader = site.user("reader", first)
    early, late = reader.next_task(first), reader.next_task(first, prefetch=True)
    reader.submit_read(early.task_id, ABSENT, comment="SECRET words")
    reader.flag(early.task_id, "SECRET flag")
    with pytest.raises(DBAPIError, match="append-only"), site.backend.database.write() as db:
        db.execute(update(Read).values(comment=None))
    [namesake] = admin.upload_images(
        first, [("c.dcm", dicom_file(PatientID="77", IssuerOfPatientID="North"))]
    )
    with refused(409, "'', 'north'"):
        admin.erase_patient(patient_id="77")

    [scan] = admin.erase_patient(
        patient_id="77", issuer="", dry_run=True
    ).conflicts  # its header has another id
    with holding_deletions(site.backend):
        erasure = admin.erase_patient(patient_id="77", issuer="", theirs=[scan.image_id])
        with refused(404):
            admin.request("GET", f"/images/{early.image_id}/preview")
    assert [each.images for each in erasure.projects] == [2, 1, 1] and not erasure.files_deleted
    reader.submit_read(late.task_id, ABSENT, comment="SECRET late")
    assert empty_trash(site.backend) and len(site.objects("images")) == 1 and admin.file(namesake.image_id)
    assert "SECRET" not in repr([site.query(select(each)) for each in Base.metadata.sorted_tables])
    assert admin.erase_patient(image_id=str(namesake.image_id)).files_deleted and site.objects() == set()


def test_the_sweep_takes_only_what_is_old_and_unused(own_site, monkeypatch):
    site, admin, project = own_site, own_site.admin, start(own_site)
    site.cycle(project)
    old_space = site.objects("embeddings")
    admin.change_settings(project, encoder_pixels=96)
    site.cycle(project, **CAGAN)
    assert site.cycle(project).serving_version == 2
    rejected, *kept = admin.contact_sheet(project)
    admin.judge_sheet(project, [rejected])
    waiting = admin.start_cycle(project, **CAGAN).id
    with site.backend.database.read() as db:
        needed, left = (
            checkpoint_prefix(db.get(Project, project), db.get(Job, each)) + "x" for each in (waiting, 1)
        )
    for key in (needed, left, "images/00/stray"):
        site.backend.objects.put(key, b"")
    assert {kind for kind, count in sweep.sweep(site.backend).items() if count} == {"checkpoints"}
    assert site.objects("checkpoints") == {needed} and sweep.orphaned_objects(site.backend) == []

    monkeypatch.setattr(sweep, "utcnow", lambda: utcnow() + timedelta(days=31))
    cleared = sweep.sweep(site.backend)
    assert (cleared["rejected synthetic images"], cleared["old embeddings"]) == (1, 30)
    assert not old_space & site.objects("embeddings") and sweep.orphaned_objects(site.backend) == [
        "images/00/stray"
    ]
    with refused(404):
        admin.file(rejected)
    assert all(map(admin.file, kept)) and admin.synthetic(project).rejected == 1 and problems(site) == []
    assert site.asking(admin.compare, project, 1).against == 2  # the old model embeds what it needs again
