"""Promise 3: splits go by patient, whenever the patient becomes known."""

from collections import Counter, defaultdict

from sqlalchemy import select, update

from radloop.tables.images import Image
from radloop.tables.patients import Patient
from radloop.tables.queue import Task
from tests.support.files import dicom_file, noise_png
from tests.support.site import drain


def splits(site, project):
    rows = site.query(select(Image.id, Patient.split).join(Patient).where(Image.project_id == project))
    return {image: split.value for image, split in rows}


def put_in(site, image, split):
    with site.backend.database.write() as db:
        db.execute(
            update(Patient).where(Patient.id == db.get_one(Image, image).patient_id).values(split=split)
        )


def test_splits_go_by_patient_at_70_10_20(site):
    project = site.project()
    images = site.add_images(project, 600, [f"p{n // 2}" for n in range(600)])
    split_of = splits(site, project)
    assert all(split_of[a] == split_of[b] for a, b in zip(images[::2], images[1::2], strict=True))
    shares = Counter(split_of.values())
    assert abs(shares["train"] / 600 - 0.7) < 0.13
    assert 0.02 < shares["validation"] / 600 < 0.19


def test_a_fifth_of_each_batch_is_evaluation_drawn_with_a_recorded_probability(site):
    project = site.project()
    site.add_images(project, 300)
    split_of = splits(site, project)
    served = [split_of[task.image_id] for task in drain(site.admin, project, limit=50)]
    assert Counter(served) == {"train": 40, "validation": 5, "test": 5}
    assert 3 <= served[:25].count("validation") + served[:25].count("test") <= 7
    recorded = dict(site.query(select(Task.image_id, Task.probability).where(Task.project_id == project)))
    draws = dict(site.query(select(Image.id, Image.random_key).where(Image.project_id == project)))
    for image, chance in recorded.items():
        assert (chance is None) == (split_of[image] == "train")
        if chance:  # exactly those of its split whose random number is below it were drawn
            assert all(
                (draws[other] < chance) == (other in recorded)
                for other in draws
                if split_of[other] == split_of[image]
            )


def test_patients_named_before_any_use_cost_nothing(site):
    project = site.project()
    images = site.add_images(project, 60, patients=False)
    assert "no patient: 60" in site.admin.status(project).notes[0]
    site.cycle(project)
    result = site.add_table(project, "file,patient", *(f"{n}.png,p{n // 3}" for n in range(60)))
    assert (result.patients_set, result.retired, result.problems) == (60, [], [])
    status = site.admin.status(project)
    assert (status.patients, status.notes) == (20, [])
    drain(site.admin, project)
    labels, seen = site.labels(project), defaultdict(set)
    for n, image in enumerate(images):
        seen[n // 3].add(labels[str(image)]["split"])
    assert {len(each) for each in seen.values()} == {1}


def test_joining_across_splits_lets_training_win_and_retires_the_rest(site):
    project = site.project()
    images = site.add_images(project, 5, patients=False)
    for image, split in zip(images, ["test", "train", "validation", "test", "validation"], strict=True):
        put_in(site, image, split)
    drain(site.admin, project)
    table = ["file,patient", "0.png,A", "1.png,a", "2.png,A ", "3.png,B", "4.png,B"]
    result = site.add_table(project, *table)
    assert set(result.retired) == {images[0], images[2], images[3]}
    assert len(result.problems) == 3
    labels = site.labels(project)
    assert [labels[str(image)]["split"] for image in images] == [
        "retired",
        "train",
        "retired",
        "retired",
        "validation",
    ]
    assert site.add_table(project, *table).retired == []
    site.cycle(project)
    [model] = site.admin.models(project)
    assert (model.training_labels, model.metrics.images) == (1, 1)


def test_a_small_labelled_set_is_split_stratified_and_then_stays(site):
    project = site.project()
    site.add_images(project, 50)
    site.add_table(
        project, "file,findings", *(f"{n}.png,{'Mass' if n < 10 else 'No Finding'}" for n in range(50))
    )
    before = site.labels(project)
    assert Counter(row["split"] for row in before.values() if row["Mass"] == "1") == {
        "train": 7,
        "validation": 1,
        "test": 2,
    }
    site.add_table(project, "file,findings", *(f"{n}.png,Effusion" for n in range(50)))
    assert {key: row["split"] for key, row in site.labels(project).items()} == {
        key: row["split"] for key, row in before.items()
    }


def test_who_counts_as_one_patient(site):
    def patients(*headers):
        project = site.project()
        site.admin.upload_images(project, [("image", dicom_file(**header)) for header in headers])
        return site.admin.status(project).patients

    assert patients({"PatientID": "7"}, {"PatientID": "7"}) == 1
    assert (
        patients({"PatientID": "7", "IssuerOfPatientID": "A"}, {"PatientID": "7", "IssuerOfPatientID": "B"})
        == 2
    )
    assert patients({"PatientID": ""}, {"PatientID": ""}) == 2
    assert patients({"PatientID": "UNKNOWN"}, {"PatientID": "UNKNOWN"}) == 2
    assert patients(*[{"PatientID": "", "StudyInstanceUID": "1.2.3"}] * 2) == 1


def test_the_same_pixels_under_two_patients_join_them(site):
    project, shared = site.project(), noise_png()
    files = [("a", shared), ("b", noise_png()), ("c", shared)]
    site.admin.upload_images(project, files, ["first", "second", "second"])
    assert site.admin.status(project).patients == 1
