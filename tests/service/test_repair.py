"""Lost and damaged files: what is derived is rebuilt, and the rest is passed over and reported."""

import io
import json
import zipfile

import pytest
from safetensors.numpy import load, save
from sqlalchemy import select, update

from radloop.rules.embeddings import shards
from radloop.rules.images import storage
from radloop.rules.models.registry import model_key
from radloop.tables.embeddings import Embedding
from radloop.workflows.upkeep.sweep import sweep
from radloop.workflows.upkeep.verify import verify
from radloop_worker.jobs import encoding
from radloop_worker.jobs.model_files import load_head
from tests.service.test_cycles import add_films, film, label
from tests.support.ct import classic, hounsfield, voxels_of
from tests.support.files import dicom_file
from tests.support.site import refused


def check(site, **options):
    return verify(site.backend, lambda _: None, quick=False, **options)


def restart_worker():
    for cache in (shards._cached_shard, load_head, encoding._open):
        cache.cache_clear()


def trained(site):
    project = site.project(["Mass"])
    images = list(add_films(site, project, 40))
    site.fix_splits(train=images[:28], validation=images[28:])
    for numbers in ([*range(10), *range(28, 40)], range(20)):
        label(site, project, numbers)
        site.cycle(project)
    restart_worker()
    return project, images


def test_previews_are_rebuilt_and_an_image_with_no_file_is_set_aside_until_it_comes_again(own_site):
    site, objects, project = own_site, own_site.backend.objects, own_site.project(["Mass"])
    files = [(f"{n}.png", film(n % 2)) for n in range(12)]
    images = [each.image_id for each in site.admin.upload_images(project, files)]
    site.fix_splits(train=images)
    label(site, project, range(12))
    lost, flipped, gone = (site.stored_key(image, storage.preview_key) for image in images[:3])
    before = [objects.get(key) for key in (lost, flipped)]
    objects.put(flipped, before[1][:-40] + bytes([before[1][-40] ^ 1]) + before[1][-39:])
    for key in (lost, gone, site.stored_key(images[2])):
        objects.delete(key)

    assert site.cycle(project).serving_version == 1
    assert [objects.get(key) for key in (lost, flipped)] == before
    assert site.admin.models(project)[0].training_labels == 11
    assert [image.id for image in site.admin.images(project, damaged=True).images] == [images[2]]
    assert any("lost or damaged" in note for note in site.admin.status(project).notes)

    [again] = site.admin.upload_images(project, files[2:3])
    assert (again.status, again.image_id, "repaired" in again.reason) == ("duplicate", images[2], True)
    site.cycle(project)
    assert (site.admin.models(project)[-1].training_labels, check(site).problems) == (12, [])


def test_a_repair_never_shows_what_was_blacked_out(site):
    project, file = site.project(), ("a.dcm", dicom_file())
    [image] = site.admin.upload_images(project, [file])
    site.admin.black_out(image.image_id, [(0, 0, 8, 8)])
    assert "repaired" not in site.admin.upload_images(project, [file])[0].reason
    site.backend.objects.put(site.stored_key(image.image_id), b"junk")
    assert "repaired" in site.admin.upload_images(project, [file])[0].reason
    assert site.admin.images(project).images[0].status == "held"


def test_a_damaged_image_neither_aborts_an_export_nor_blocks_a_reader(site):
    project = site.project()
    images = site.add_images(project, 5)
    site.add_table(project, "file,Mass", *(f"{n}.png,1" for n in range(3)))
    site.backend.objects.put(site.stored_key(images[1]), b"junk")
    with zipfile.ZipFile(io.BytesIO(site.exported(project, "folder"))) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        assert sum(name.endswith(".png") for name in archive.namelist()) == manifest["counts"]["images"] == 2
    assert list(manifest["left_out"]) == [str(images[1])]

    reader = site.user("reader", project)
    first = reader.next_task(project)
    site.backend.objects.delete(site.stored_key(first.image_id))
    with refused(404, "Import the image again"):
        reader.rendered(first.image_id)
    assert reader.next_task(project).image_id != first.image_id


@pytest.mark.parametrize("damage", ["lost", "junk", "other numbers"])
def test_a_damaged_shard_is_found_and_embedded_again(own_site, damage):
    site, objects = own_site, own_site.backend.objects
    project, _ = trained(site)
    [key] = site.objects("embeddings")
    if damage == "lost":
        objects.delete(key)
    else:
        objects.put(
            key,
            b"junk"
            if damage == "junk"
            else save({"vectors": load(objects.get(key))["vectors"][::-1].copy()}),
        )
    [problem] = check(site).problems
    assert key in problem
    assert site.cycle(project).embedded == 40
    assert check(site).problems == []


def test_vectors_from_before_checksums_get_theirs_from_the_sweep(own_site):
    trained(own_site)
    before = set(own_site.query(select(Embedding.image_id, Embedding.checksum)))
    with own_site.backend.database.write() as db:
        db.execute(update(Embedding).values(checksum=None))
    assert check(own_site).problems == []
    sweep(own_site.backend)
    assert set(own_site.query(select(Embedding.image_id, Embedding.checksum))) == before


@pytest.mark.parametrize("lost", ["old version", "version in service", "encoder"])
def test_a_lost_model_is_passed_over(own_site, lost):
    site = own_site
    project, images = trained(site)
    old, serving = site.admin.models(project)
    files = {
        "old version": old.sha256,
        "version in service": serving.sha256,
        "encoder": old.encoder["sha256"],
    }
    site.backend.objects.put(model_key(files[lost]), b"junk")
    label(site, project, range(24))
    assert site.cycle(project).serving_version == 3
    assert site.predict(project, [("a.png", film(True))])[0].probabilities["Mass"] > 0.5
    if lost != "encoder":  # which is made again, the same
        assert any("lost or damaged" in note for note in site.admin.status(project).notes)
    assert 3 in site.admin.erase_patient(image_id=images[0]).projects[0].models


def test_verify_finds_a_swapped_preview_and_damaged_scores_and_repairs_them(own_site):
    site, objects = own_site, own_site.backend.objects
    project, images = trained(site)
    first, second = (site.stored_key(image, storage.preview_key) for image in images[:2])
    objects.put(first, objects.get(second))
    [scores] = site.objects("scores")
    objects.put(scores, objects.get(scores)[:-1] + b"\x7f")
    assert site.admin.images(project).total == 40
    assert len(check(site).problems) == 2
    assert len(check(site, repair=True).repaired) == 2
    assert check(site).problems == []


def test_a_volume_is_rebuilt_from_its_slices_and_a_lost_slice_by_importing_it_again(own_site):
    site, objects = own_site, own_site.backend.objects
    project = site.admin.create_project("ct", modality="ct", findings=["Large"]).id
    files = [("a.dcm", each) for each in classic(hounsfield())]
    image = site.admin.complete(site.admin.upload_images(project, files)[0].image_id).id
    before = voxels_of(site.admin.file(image))
    objects.delete(site.stored_key(image))
    assert (voxels_of(site.admin.file(image)) == before).all()

    for key in site.objects("images"):
        objects.delete(key)
    with refused(404, "Import the image again"):
        site.admin.file(image)
    site.admin.upload_images(project, files)
    assert (site.admin.status(project).images_damaged, check(site).problems) == (0, [])
    assert (voxels_of(site.admin.file(image)) == before).all()
