"""A CT project, from slices to a model."""

import io
import random
import zipfile
from datetime import timedelta

import numpy as np
import onnxruntime
import pydicom
import pytest
from dicomweb_client import DICOMwebClient
from sqlalchemy import select

from radloop.imaging.ct.nifti import read_nifti
from radloop.imaging.ct.preparation import prepare
from radloop.rules.images.trash import empty_trash
from radloop.tables.base import utcnow
from radloop.tables.queue import Task
from radloop.workflows.ingest import assembly
from radloop_worker.learning.backbone import square
from radloop_worker.learning.evaluation import Comparison
from radloop_worker.learning.volumes.framing import cube, slabs
from tests.support.ct import classic, enhanced, hounsfield, new_series, nifti, voxels_of
from tests.support.files import noise, pixels_of
from tests.support.site import drain, refused, unique

SMALL = {"Small": "present"}


def ct_project(site, **settings):
    settings = {"automatic_cycles": False} | site.encoder | settings
    options = {"modality": "ct", "task": "multiclass", "findings": ["Small", "Large"], "settings": settings}
    return site.admin.create_project(unique("ct"), **options).id


def send(site, project, files, folder="scan"):
    named = [(f"{folder}/{random.getrandbits(32)}.dcm", each) for each in random.sample(files, len(files))]
    return site.admin.upload_images(project, named)


def after(site, monkeypatch, seconds):
    monkeypatch.setattr(assembly, "utcnow", lambda: utcnow() + timedelta(seconds=seconds))
    assembly.assemble_due(site.backend)


def test_slices_over_several_requests_become_one_volume_that_waits_until_it_is_whole(own_site, monkeypatch):
    site, project = own_site, ct_project(own_site)
    files = classic(values := hounsfield(12))
    results = send(site, project, files[:3] + files[5:8], "ZQXPLANT/case 7")
    after(site, monkeypatch, 30)  # it has a gap, so it is given longer
    assert site.admin.next_task(project) is None
    results += send(site, project, files[2:5])
    after(site, monkeypatch, 10)
    assert site.admin.next_task(project) is None
    assert "still arriving" in site.admin.status(project).notes[0]
    [image_id] = {result.image_id for result in results}
    assert sorted(result.status for result in results) == ["accepted"] * 8 + ["duplicate"]
    after(site, monkeypatch, 30)
    assert [task.image_id for task in drain(site.admin, project, lambda _: SMALL)] == [image_id]
    assert (voxels_of(site.admin.file(image_id)) == values[:8]).all()

    send(site, project, files[8:])
    image = site.admin.complete(image_id)
    assert (image.status, image.frames, image.spacing, image.slice_spacing) == ("ready", 12, [0.8, 0.5], 2)
    assert (voxels_of(site.admin.file(image_id)) == values).all()
    assert np.abs(pixels_of(site.admin.rendered(image_id)) - (values[6] + 1350.0) * 255 / 1500).max() <= 0.5
    assert image.findings["Small"] == "present"
    assert site.user("reader", project).next_task(project).image_id == image_id  # its read was of a part

    assert site.add_table(project, "folder,label", "case 7,Large").imported == 1
    assert (
        site.admin.upload_images(project, [("ZQXPLANT.nii.gz", nifti(hounsfield()))])[0].status == "accepted"
    )
    assert b"ZQXPLANT" not in site.everything_stored()
    site.admin.review(project, "discard", status="ready")
    assert {result.status for result in send(site, project, files[:2])} == {"duplicate"}
    empty_trash(site.backend)
    assert site.objects("images", "previews") == set()


def test_copies_in_other_forms_and_series_that_make_no_volume(site):
    project, values = ct_project(site), hounsfield()
    first, again, whole = site.admin.upload_images(
        project, [("a.nii.gz", nifti(values)), ("b.nii.gz", nifti(values)), ("c.dcm", enhanced(values))]
    )
    assert [(each.status, each.image_id) for each in (again, whole)] == [("duplicate", first.image_id)] * 2
    assert (
        site.admin.complete(send(site, project, copy := classic(values), "d")[0].image_id).id
        == first.image_id
    )
    assert {result.image_id for result in send(site, project, copy, "d")} == {first.image_id}
    assert site.add_table(project, "file,label", "a,Small", "c,Small", "d,Small").problems == []

    files = classic(hounsfield(14))
    image = site.admin.complete(send(site, project, files[:4] + files[10:])[0].image_id)
    assert (image.status, image.status_reason[:18]) == ("unusable", "Slices are missing")
    with refused(409, "Slices are missing"):
        site.admin.file(image.id)
    assert site.admin.review(project, "include", [image.id]) == 0
    send(site, project, files[5:10])
    assert site.admin.complete(image.id).status_reason.startswith("Resampled")


def test_a_hold_outlasts_late_slices(site):
    project, values, series = ct_project(site), hounsfield(), new_series()
    files, burned = classic(values, series), classic(values, series, BurnedInAnnotation="YES")
    assert [each.status for each in send(site, project, burned[:1])] == ["held"]
    for some in (files[1:4], files[4:]):
        assert site.admin.complete(send(site, project, some)[0].image_id).status == "held"
    assert site.admin.next_task(project) is None


def test_a_slice_that_arrives_during_assembly_is_not_left_out(site, monkeypatch):
    project, files, save = ct_project(site), classic(hounsfield()), assembly.save_volume
    image_id = send(site, project, files[:5])[0].image_id
    with monkeypatch.context() as patch:
        patch.setattr(assembly, "save_volume", lambda *args: (send(site, project, files[5:]), save(*args))[1])
        assert site.admin.complete(image_id).status == "arriving"
    assert site.admin.complete(image_id).frames == 8


def test_dicomweb_takes_and_serves_the_slices(site):
    project, values = ct_project(site), hounsfield()
    web = DICOMwebClient(
        f"{site.url}/api/v1/projects/{project}/dicomweb",
        headers={"Authorization": f"Bearer {site.admin.create_token('admin').token}"},
    )
    web.store_instances(
        [pydicom.dcmread(io.BytesIO(each)) for each in (*classic(values), enhanced(hounsfield(3)))]
    )
    site.admin.upload_images(project, [("a.nii.gz", nifti(hounsfield()))])
    assert len(web.search_for_instances()) == 1
    image = site.admin.complete(site.admin.images(project, status="arriving").images[0].id)
    assert sorted(each["00201208"]["Value"][0] for each in web.search_for_studies()) == [1, 8]
    served = sorted(web.retrieve_study(image.study_uid), key=lambda each: -each.InstanceNumber)
    assert (
        np.stack([each.pixel_array * each.RescaleSlope + each.RescaleIntercept for each in served]) == values
    ).all()
    uids = (image.study_uid, served[2].SeriesInstanceUID, served[2].SOPInstanceUID)
    assert web.retrieve_instance_frames(*uids, [1]) == [served[2].PixelData]
    [many] = [each for each in web.search_for_instances() if each["00280008"]["Value"] == [3]]
    uids = [many[tag]["Value"][0] for tag in ("0020000D", "0020000E", "00080018")]
    assert web.retrieve_instance_frames(*uids, [3]) == [web.retrieve_instance(*uids).pixel_array[2].tobytes()]


def nodule(large):
    values = np.zeros((6, 24, 24), np.uint8)
    side = 12 if large else 4
    values[1:5, 5 : 5 + side, 5 : 5 + side] = noise((4, side, side), top=100) + 100
    return nifti(values, spacing=(1, 1, 1))


def test_a_supplied_mask_changes_what_models_see_and_is_exported(site):
    project, values = ct_project(site), hounsfield()
    image_id = site.admin.upload_images(project, [("a.nii.gz", nifti(values))])[0].image_id
    site.add_table(project, "file,label", "a.nii.gz,Small")
    mask = np.zeros(values.shape, np.uint8)
    mask[2:6, :5, 8:] = 1
    files = [nifti(mask[1:]), nifti(values), nifti(mask), nifti(mask)]
    results = site.admin.upload_masks(project, [("a_mask.nii.gz", each) for each in files])
    assert [each.status for each in results] == ["rejected", "rejected", "accepted", "duplicate"]
    assert (voxels_of(site.admin.request("GET", f"/images/{image_id}/mask").content) == mask).all()
    archive = zipfile.ZipFile(io.BytesIO(site.exported(project, "folder")))
    [volume] = [name for name in archive.namelist() if name.endswith(f"Small/{image_id}.nii.gz")]
    assert (voxels_of(archive.read(volume)) == values).all()
    assert (voxels_of(archive.read(f"masks/{image_id}.nii.gz")) == mask).all()


def test_the_loop_with_the_slice_model_and_the_ensemble(embedded_site, monkeypatch):
    site = embedded_site
    project, admin = ct_project(site, batch_size=10), site.admin
    admin.upload_images(project, [(f"{n}.nii.gz", nodule(n % 2)) for n in range(130)])
    site.add_table(project, "file,label", *(f"{n},{('Small', 'Large')[n % 2]}" for n in range(110)))
    with refused(422, "3D ensemble"):
        admin.start_cycle(project, recipe="cagan")
    assert site.cycle(project).serving_version == 1
    assert admin.models(project)[0].metrics.classes.kappa.value == 1
    scans = [("a.nii.gz", nodule(True)), ("b.nii.gz", nodule(False))]
    series = [(f"{n}.dcm", each) for n, each in enumerate(classic(hounsfield()))]

    def check_predictions(version, framed):
        large, small, *slices = site.predict(project, scans + series)
        assert large.probabilities["Large"] > small.probabilities["Large"]
        assert len({each.probabilities["Large"] for each in slices}) == 1
        assert site.predict(project, scans[:1])[0].probabilities == pytest.approx(
            large.probabilities, abs=1e-5
        )
        site.asking(admin.download_model, project, version, "onnx", file := io.BytesIO())
        image = framed(prepare(read_nifti(scans[0][1])).values, admin.models(project)[version - 1].encoder)
        [[outside]] = onnxruntime.InferenceSession(file.getvalue()).run(
            None, {"image": np.float32(image)[:, None]}
        )
        assert outside == pytest.approx(list(large.probabilities.values()), abs=0.03)

    check_predictions(
        1, lambda values, encoder: [square(each, 64) for each in slabs(values, encoder["field"])]
    )
    part = np.zeros((6, 24, 24), np.uint8)
    part[:, 5:9, 5:9] = 1
    masks = [(f"{name}_mask.nii.gz", nifti(part, spacing=(1, 1, 1))) for name in "az"]
    masked, mask, stray = site.predict(project, scans[:1] + masks)
    assert masked.probabilities == mask.probabilities and masked.probabilities["Large"] < 0.5
    assert "no volume of that name" in stray.error
    # It cannot beat a perfect model, so it only ranks.
    assert not site.cycle(project, recipe="finetune", preset="smoke").fine_tuning.adopted
    result = site.cycle(project)
    assert (result.model_version, result.serving_version) == (2, 1)
    picks = site.query(select(Task.scores).where(Task.project_id == project, Task.reason == "uncertain"))
    assert picks and all(scores["aleatoric"] == 0 < scores["epistemic"] for (scores,) in picks)

    with monkeypatch.context() as patch:
        patch.setattr(Comparison, "is_ahead", True)
        assert site.cycle(project).serving_version == 2
        site.add_table(project, "file,label", *(f"{n},{('Small', 'Large')[n % 2]}" for n in range(110, 120)))
        result = site.cycle(project)
        assert (result.model_version, result.serving_version) == (3, 2)
    check_predictions(
        2, lambda values, encoder: [cube(values, encoder["layout"]["field"], encoder["pixels"])]
    )
    assert "kappa is" in admin.request("GET", f"/projects/{project}/models/2/card").text
    assert site.cycle(project).serving_version == 3


def test_a_label_for_a_series_that_proves_a_copy_goes_to_the_original(embedded_site):
    site, project, values = embedded_site, ct_project(embedded_site), hounsfield()
    first, copy = (
        site.admin.upload_images(project, [(f"{name}/{n}", file) for n, file in enumerate(classic(values))])[
            0
        ].image_id
        for name in ("first", "copy")
    )
    site.admin.complete(first)
    site.add_table(project, "scan,label", "copy,Large")
    assert site.admin.complete(copy).id == first != copy
    assert site.labels(project)[str(first)]["Large"] == "1"
