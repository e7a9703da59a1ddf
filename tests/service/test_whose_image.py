"""Erasure and re-identification are exact, and stop at a conflict of ids."""

import pytest

from tests.support.ct import classic, hounsfield, nifti
from tests.support.files import dicom_file, noise_png
from tests.support.site import ABSENT, refused, unique


@pytest.fixture(params=["file", "table"])
def mixed_up(site, request):
    """One of B's two films also came under A's id: as a file sent again, or by a typo in a table."""
    project, a, b = site.project(), unique("A"), unique("B")
    files = [(f"{name}.png", noise_png()) for name in ("a", "b1", "b2")]
    images = [each.image_id for each in site.admin.upload_images(project, files, [a, b, b])]
    if request.param == "file":
        site.admin.upload_images(project, [("again.png", files[1][1])], [a])
    else:
        site.add_table(project, "file,patient", f"b1.png,{a}")
    return project, a, b, images


def remaining(site, project):
    return {image.id for image in site.admin.images(project).images}


def test_erasing_a_spares_b_and_stops_at_the_film_that_both_claim(site, mixed_up):
    project, a, b, (own, shared, other) = mixed_up
    reader = site.user("reader", project)
    while task := reader.next_task(project):
        reader.flag(task.task_id, "Urgent")
        reader.submit_read(task.task_id, ABSENT)

    preview = site.admin.erase_patient(patient_id=a, dry_run=True)
    [conflict], [going] = preview.conflicts, preview.projects
    assert (preview.patient_id, conflict.image_id, conflict.arrivals) == (a, shared, [])
    assert (going.image_ids, going.open_flags, going.grouped_images) == ([own], 1, 2)
    for who in (
        {"patient_id": a},
        {"image_id": own},
        {"image_id": shared},
        {"patient_id": a, "theirs": [other]},
    ):
        with refused(409):
            site.admin.erase_patient(**who)
    assert len(remaining(site, project)) == 3

    site.admin.erase_patient(patient_id=a, not_theirs=[shared])
    assert (
        remaining(site, project) == {flag.image_id for flag in site.admin.flags(project)} == {shared, other}
    )
    with refused(404):
        site.admin.erase_patient(patient_id=a)
    assert site.admin.erase_patient(patient_id=b).projects[0].images == 2


def test_reidentifying_tells_of_the_conflict_and_a_person_settles_it_for_good(site, mixed_up):
    project, a, b, (own, shared, _) = mixed_up
    lead = site.user("admin", project, can_reidentify=True)

    def ids():
        sources = lead.request("GET", f"/images/{shared}/source").json()
        return {each["patient_id"]: each.get("conflict") for each in sources if "patient_id" in each}

    assert ids() == {a: True, b: True}
    preview = lead.erase_patient(image_id=own, dry_run=True)
    assert preview.patient_id == a and b in " ".join(preview.conflicts[0].arrivals)
    with refused(403):
        site.admin.request("PUT", f"/images/{shared}/patient", json={"patient_id": b})
    lead.request("PUT", f"/images/{shared}/patient", json={"patient_id": b})
    with refused(409, "ruled it out"):
        lead.request("PUT", f"/images/{shared}/patient", json={"patient_id": a})
    site.add_table(project, "file,patient", f"b1.png,{a}")
    assert ids() == {b: None}
    assert site.admin.erase_patient(patient_id=a).projects[0].image_ids == [own]


def test_a_table_that_repeats_an_id_without_its_issuer_is_no_conflict(site):
    project, patient = site.project(), unique("P")
    site.admin.upload_images(project, [("a.dcm", dicom_file(PatientID=patient, IssuerOfPatientID="North"))])
    site.add_table(project, "file,patient", f"a.dcm,{patient}")
    assert site.admin.erase_patient(patient_id=patient).projects[0].images == 1


def test_an_erasure_takes_only_what_was_confirmed(site):
    project, patient = site.project(), unique("P")
    site.add_images(project, 1, [patient])
    preview = site.admin.erase_patient(patient_id=patient, dry_run=True)
    site.add_images(project, 1, [patient])
    with refused(409, "other images"):
        site.admin.erase_patient(patient_id=patient, confirm=preview.confirm)
    assert len(remaining(site, project)) == 2


def test_nothing_that_comes_late_brings_an_erased_image_back(site):
    project, patient = site.project(), unique("P")
    site.add_images(project, 2, [patient] * 2)
    reader = site.user("reader", project)
    early, late = reader.next_task(project), reader.next_task(project, prefetch=True)
    reader.submit_read(early.task_id, ABSENT)
    site.admin.erase_patient(patient_id=patient)
    reader.submit_read(early.task_id, {"Mass": "present"})
    reader.submit_read(late.task_id, ABSENT)
    assert site.add_table(project, "image_id,Mass", f"{early.image_id},1").imported == 0
    status = site.admin.status(project)
    assert (status.images, status.patients, status.reads, status.labelled) == (0, 0, 0, 0)
    assert (site.exported(project, "reads-jsonl"), remaining(site, project)) == (b"", set())


def test_a_volume_goes_with_the_series_that_proved_to_be_its_copy(site):
    project = site.admin.create_project(unique("ct"), modality="ct", findings=["Large"]).id
    values, patient = hounsfield(), unique("P")
    [volume] = site.admin.upload_images(project, [("a.nii.gz", nifti(values))])
    slices = site.admin.upload_images(
        project, [("a.dcm", each) for each in classic(values, PatientID=patient)]
    )
    assert site.admin.complete(slices[0].image_id).id == volume.image_id
    site.admin.erase_patient(patient_id=patient)
    assert remaining(site, project) == set()
