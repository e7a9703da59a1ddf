import io

import numpy as np
import pydicom
import pytest

from radloop.errors import Unavailable
from radloop.workflows.curation.review import empty_trash
from tests.support.files import dicom_file, noise, picture_file, pixels_of
from tests.support.site import drain, refused

TEXT = np.arange(3000, 3008, dtype=np.uint16)  # stands for a name in the pixels


def with_text():
    values = noise(top=4096, dtype=np.uint16)
    values[2, 4:12] = TEXT
    return values


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_hold_black_out_release(own_site, photometric):
    site, values = own_site, with_text()
    project = site.project()
    data = dicom_file(values=values, BurnedInAnnotation="YES", PhotometricInterpretation=photometric)
    [result] = site.admin.upload_images(project, [("a.dcm", data)])
    [held] = site.admin.images(project, status="held").images
    assert (held.id, "burned-in" in held.status_reason) == (result.image_id, True)
    assert site.admin.review(project, "include", [held.id]) == 0
    assert site.admin.next_task(project) is None
    assert TEXT.tobytes() in site.everything_stored()

    site.admin.black_out(held.id, [(3.5, 1, 9, 3)])
    assert TEXT.tobytes() not in site.everything_stored()
    assert not pixels_of(site.admin.rendered(held.id))[1:4, 3:13].any()
    stored = pydicom.dcmread(io.BytesIO(site.admin.file(held.id)))
    assert np.array_equal(stored.pixel_array[4:], values[4:])
    assert stored.BurnedInAnnotation != "NO"

    assert site.admin.review(project, "release", [held.id]) == 1
    assert site.admin.next_task(project).image_id == held.id
    assert site.admin.upload_images(project, [("again.dcm", data)])[0].status == "duplicate"
    assert TEXT.tobytes() not in site.everything_stored()


def test_a_blacked_out_image_is_embedded_again(site):
    project = site.project()
    [result] = site.admin.upload_images(project, [("a.png", picture_file(noise((16, 16, 3))))])
    site.add_images(project, 20)
    site.cycle(project)
    with refused(422, "outside the image"):
        site.admin.black_out(result.image_id, [(100, 0, 5, 5)])
    site.admin.black_out(result.image_id, [(0, 0, 5, 5)])
    assert site.cycle(project).embedded == 1


def test_discarding_deletes_the_pixels_even_if_the_store_was_away(site, monkeypatch):
    project, before = site.project(), site.objects()
    [image] = site.add_images(project, 1)
    drain(site.admin, project)

    def away(key):
        raise Unavailable("The object store does not answer.")

    with monkeypatch.context() as patch, refused(503):
        patch.setattr(site.backend.objects, "delete", away)
        site.admin.review(project, "discard", [image])
    empty_trash(site.backend)
    assert site.objects() == before
    with refused(404, "discarded"):
        site.admin.file(image)
    assert site.labels(project) == {}
    assert str(image).encode() in site.exported(project, "reads-csv")


def test_bulk_exclusion(site):
    project = site.project()
    parts = ["CHEST", "KNEE", "KNEE", "CHEST"]
    images = [
        r.image_id
        for r in site.admin.upload_images(project, [("a", dicom_file(BodyPartExamined=p)) for p in parts])
    ]
    site.cycle(project)
    assert site.admin.review(project, "exclude", body_part="knee") == 2
    assert {task.image_id for task in drain(site.admin, project)} == {images[0], images[3]}
    assert site.admin.review(project, "include", status="excluded") == 2
    assert len(drain(site.admin, project)) == 2
    with refused(422, "every image"):
        site.admin.request(
            "POST", f"/projects/{project}/images/review", json={"action": "discard", "where": {}}
        )
    with refused(404, "nothing was changed"):
        site.admin.review(site.project(), "discard", images)


def test_filters(site):
    project = site.project()
    images = site.add_images(project, 5)
    site.add_table(project, "file,Mass", "0.png,1", "1.png,0", "2.png,1")
    assert {image.id for image in site.admin.images(project, finding="mass").images} == {images[0], images[2]}
    assert site.admin.images(project, labelled=False).total == 2
    pages = [site.admin.images(project, limit=2, offset=offset).images for offset in (0, 2, 4)]
    assert sorted(image.id for page in pages for image in page) == sorted(images)
