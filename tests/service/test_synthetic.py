"""Both generators, from the cycle to the reader and the model. Promises 3, 4 and 6."""

import csv
import io
import zipfile
from dataclasses import replace
from uuid import UUID

import pydicom
import pytest
from safetensors.numpy import load
from sqlalchemy import select

from radloop.rules.cycles.triggers import start_due_cycles
from radloop.tables.images import Image
from radloop.tables.patients import Patient
from radloop.tables.synthetic import TrainedOn
from radloop.workflows.synthetic import intake
from radloop_worker.jobs import generators, long_runs, rounds, runner
from radloop_worker.learning import synthetic_trial
from radloop_worker.learning.evaluation import Comparison, Estimate, Evaluator
from radloop_worker.learning.generators.cagan.presets import PRESETS
from radloop_worker.learning.generators.cagan.training import CaganTraining
from tests.service.test_cycles import add_films, label, model_file
from tests.service.test_exports import dicom_errors
from tests.service.test_jobs import claim, fall_silent
from tests.support.files import drawn_on, noise, picture_file, pixels_of
from tests.support.site import drain, refused

CAGAN = {"recipe": "cagan", "preset": "smoke"}
STORED = ("images", "previews", "checkpoints")


def start(site, labelled=30, unlabelled=0, **settings):
    project = site.project(["Mass"], **settings)
    if labelled:
        add_films(site, project, labelled + unlabelled)
        label(site, project, range(labelled))
    return project


def synthetic(site, project, **where):
    return site.admin.images(project, synthetic=True, **where).images


def as_intended(site, project, wrong=False):
    targets = {image.id: image.provenance.target["Mass"] == "present" for image in synthetic(site, project)}
    return lambda task: {"Mass": "present" if targets.get(task.image_id, False) != wrong else "absent"}


@pytest.mark.parametrize("recipe", ["cagan", "projected-gan"])
def test_a_round_trains_on_training_patients_and_reaches_readers_marked_and_blind(site, recipe, monkeypatch):
    project = start(site, 60, 40, batch_size=10)
    mask = picture_file(255 * (noise((32, 32)) > 128).astype("uint8"))
    site.admin.upload_masks(project, [(f"{n}.png", mask) for n in range(50, 100)])
    made = site.cycle(project, recipe=recipe, preset="smoke").generation
    report, images = site.admin.synthetic(project), synthetic(site, project)
    assert made.kept == len(images) == report.waiting > 0
    assert made.trained == len(report.generators) == (1 if recipe == "cagan" else 2)
    assert all(each.report.losses and each.report.floor.fid > 0 for each in report.generators)
    assert recipe != "cagan" or report.generators[0].report.masks > 20
    assert recipe == "cagan" or [bool(point.generated) for point in report.growth] == [False, True]
    used = select(Patient.split, Patient.split_fixed).join(Image).join(TrainedOn)
    assert set(site.query(used.where(TrainedOn.generator_id.in_(made.generators)))) == {("train", True)}
    real = {image.id: image for image in site.admin.images(project, synthetic=False).images}
    assert {image.provenance.target["Mass"] for image in images} == {"present", "absent"}
    for image in images:
        source = real[image.provenance.source_id]
        assert (image.split, source.split, image.patient_id) == ("train", "train", source.patient_id)
        assert min(image.width, image.height) >= 224
        assert not image.provenance.screened

    reader = site.user("reader", project)
    queued = [
        task.image_id for task in drain(reader, project, as_intended(site, project), 10) if task.synthetic
    ]
    assert (
        queued
        == [image.id for image in sorted(images, key=lambda each: -each.provenance.informativeness)][:2]
    )
    file = reader.file(queued[0])
    dataset, source = (
        pydicom.dcmread(io.BytesIO(file)),
        real[next(i for i in images if i.id == queued[0]).provenance.source_id],
    )
    assert (dataset.SyntheticData, dataset.ConversionType) == ("YES", "SYN")
    assert dataset.ContributingEquipmentSequence[0].PurposeOfReferenceCodeSequence[0].CodeValue == "109100"
    assert not [
        text for text in ("Mass", "present", source.study_uid, str(source.id)) if text.encode() in file
    ]
    assert site.admin.synthetic(project).agreement.model_dump() == {"read": 2, "full": 2, "partial": 2}

    archive = zipfile.ZipFile(io.BytesIO(site.exported(project, "synthetic")))
    rows = list(csv.DictReader(io.StringIO(archive.read("synthetic.csv").decode("utf-8-sig"))))
    assert {UUID(row["image_id"]) for row in rows if row["Mass"]} == set(queued)
    assert {pydicom.dcmread(archive.open(row["file"])).SyntheticData for row in rows} == {"YES"}
    assert (len(rows), {row["intended"] for row in rows}) == (len(images), {"Mass", "No finding"})

    monkeypatch.setattr(intake, "BUFFER", 1)
    again = site.cycle(project, recipe=recipe, preset="smoke").generation
    assert (again.trained, again.generators) == (0, made.generators)
    assert site.admin.synthetic(project).waiting == 1


@pytest.fixture
def generated(embedded_site):
    project = start(embedded_site)
    embedded_site.cycle(project, **CAGAN)
    return embedded_site, project


def test_a_generated_file_is_valid_dicom_and_stays_synthetic_in_another_project(generated, tmp_path):
    site, project = generated
    file, other = site.admin.file(synthetic(site, project)[0].id), site.project()
    # dciodvfy's dictionary is older than Synthetic Data (0008,001C).
    assert [line for line in dicom_errors(file, tmp_path) if "(0x0008,0x001c)" not in line] == []
    site.admin.upload_images(other, [("a.dcm", file)])
    assert [image.synthetic for image in site.admin.images(other).images] == [True]


def test_only_read_images_train_with_the_readers_label_and_only_if_they_win(generated, monkeypatch):
    site, project = generated

    def synthetic_labels(outcome):
        with monkeypatch.context() as patch:
            patch.setattr(Evaluator, "compare", lambda *_, **__: Comparison(outcome, Estimate(0, -1, 1)))
            version = site.cycle(project).model_version
        stored = load(model_file(site, project, version))
        ids = [UUID(bytes=row.tobytes()) for row in stored.get("synthetic.image_ids", [])]
        assert site.admin.models(project)[-1].synthetic_labels == len(ids)
        return dict(zip(ids, stored.get("synthetic.labels", []), strict=True))

    images, answer = synthetic(site, project), as_intended(site, project, wrong=True)
    site.add_table(project, "image_id,Mass", f"{images[0].id},1")
    assert synthetic_labels("better") == {}
    read = drain(site.admin, project, answer, 2)
    assert synthetic_labels("no_clear_difference") == {}
    assert (site.admin.synthetic(project).trial.read, site.admin.synthetic(project).trial.won) == (2, False)
    read += drain(site.admin, project, answer, 1)
    assert synthetic_labels("better") == {task.image_id: answer(task)["Mass"] == "present" for task in read}
    assert site.admin.synthetic(project).agreement.full == 0
    site.admin.change_settings(project, train_on_unread_synthetic=True)
    assert synthetic_labels("better").keys() == {image.id for image in images}


def test_reads_stop_going_to_images_that_do_not_help(generated, monkeypatch):
    site, project = generated
    monkeypatch.setattr(synthetic_trial, "_READS_IF_UNCLEAR", 3)
    for reads, stopped in ((2, False), (1, True)):
        assert len(drain(site.admin, project, as_intended(site, project), reads)) == reads
        site.cycle(project)
        assert site.admin.synthetic(project).stopped == stopped
    assert site.admin.next_task(project) is None
    assert "no longer queued" in site.admin.status(project).notes[-1]
    site.cycle(project, **CAGAN, retrain=True)
    site.cycle(project)
    assert site.admin.next_task(project).synthetic


def test_the_contact_sheet_rejects_many_at_once(generated):
    site, project = generated
    reader, other = site.user("reader", project), site.user("reader", project)
    with refused(403):
        reader.rendered(synthetic(site, project)[0].id)
    sheet = reader.contact_sheet(project)
    assert set(sheet) == {image.id for image in synthetic(site, project)}
    assert pixels_of(reader.rendered(sheet[0])).shape == (224, 224)
    with refused(403, "not on a sheet of yours"):
        other.judge_sheet(project, sheet)
    for _ in range(2):
        reader.judge_sheet(project, sheet[:3], sheet[3:5])
    assert other.contact_sheet(project) == sheet[5:]
    assert site.admin.synthetic(project).rejected == 3
    assert {task.image_id for task in drain(other, project, as_intended(site, project))} == set(sheet[3:])


def test_generating_from_a_chosen_image_and_what_befalls_its_source(generated):
    site, project = generated
    admin = site.admin
    source = (
        admin.images(project, split="train", synthetic=False, finding="Mass", answer="absent").images[0].id
    )
    for image in (admin.images(project, split="test").images[0], synthetic(site, project)[0]):
        with refused(409, "real, labelled image of a training patient"):
            admin.generate(image.id, "Mass")
    made, again = (
        site.asking(lambda: admin.generate(source, "mass", count=3, seed=7)).image_ids for _ in range(2)
    )
    assert made == again
    origins = [image.provenance for image in synthetic(site, project) if image.id in made]
    assert sorted((each.seed, each.source_id, each.target) for each in origins) == [
        (n, source, {"Mass": "present"}) for n in (7, 8, 9)
    ]

    def statuses():
        return [admin.request("GET", f"/images/{each}").json()["status"] for each in (source, *made)]

    sheet = f"/projects/{project}/generators/{origins[0].generator_id}/sheet"
    assert pixels_of(admin.request("GET", sheet).content).any()
    admin.contact_sheet(project)
    admin.judge_sheet(project, [made[2]])
    task = admin.next_task(project)
    assert task.image_id == made[0]
    admin.skip(task.task_id, "visible_identifier")
    assert statuses() == ["held"] * 4
    with refused(404, "withdrawn"):
        admin.request("GET", sheet)
    admin.review(project, "release", [source])
    assert statuses() == ["ready", "ready", "ready", "excluded"]
    admin.black_out(source, [(0, 0, 8, 8)])
    assert statuses() == ["ready", "discarded", "discarded", "discarded"]
    with refused(409, "Run a `cagan` cycle first"):
        admin.generate(source, "Mass")


@pytest.mark.parametrize("mishap", ["diverges", "cancelled", "image held", "cancelled in the round"])
def test_a_run_that_goes_wrong_publishes_nothing(embedded_site, monkeypatch, mishap):
    site, project = embedded_site, start(embedded_site)
    before, cycle = site.objects(*STORED), site.admin.start_cycle(project, **CAGAN).id

    def before_calling(owner, name, act):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **options: (act(), method(*args, **options))[1])

    if mishap == "diverges":
        monkeypatch.setitem(PRESETS, "smoke", replace(PRESETS["smoke"], rate=1e4))
    elif mishap == "image held":
        before_calling(
            generators.Generators, "save", lambda: site.admin.review(project, "hold", split="train")
        )
    else:
        owner, name = (rounds.Round, "end_cycle") if "round" in mishap else (generators.Generators, "save")
        before_calling(owner, name, lambda: site.admin.cancel_cycle(cycle))
    site.run(cycle)
    ended, report = site.admin.cycle(cycle), site.admin.synthetic(project)
    assert {"diverges": "diverged", "image held": "was held"}.get(mishap, "cancelled") in (
        ended.error or ended.state
    )
    assert (report.waiting, len(report.generators)) == (0, "round" in mishap)
    assert len(site.objects(*STORED) - before) == 2 * len(report.generators)


def test_training_goes_on_from_its_checkpoint_and_says_how_long_is_left(embedded_site, monkeypatch):
    site, project = embedded_site, start(embedded_site)
    cycle, steps, second, train = (
        site.admin.start_cycle(project, **CAGAN).id,
        [],
        [],
        CaganTraining._adversarial_step,
    )
    monkeypatch.setattr(site.backend.settings, "checkpoint_seconds", 0)
    monkeypatch.setattr(long_runs, "_SECONDS_BETWEEN_REPORTS", 0)

    def step(self, number, rng):
        steps.append(number)
        if len(steps) == 4:
            now = site.admin.cycle(cycle)
            assert (now.stage, now.progress > 0, now.seconds_left is None) == (
                "Training the generator",
                True,
                False,
            )
            fall_silent(site, cycle)
            second.append(claim(site, cycle))
        return train(self, number, rng)

    monkeypatch.setattr(CaganTraining, "_adversarial_step", step)
    site.run(cycle)
    runner.run_cagan(second[0])
    assert steps == [0, 1, 2, 3, 3, 4, 5]
    assert site.admin.cycle(cycle).result.generation.kept > 0
    assert site.objects("checkpoints") == set()


@pytest.mark.parametrize("recipe", ["cagan", "projected-gan"])
def test_too_few_labels_fail_with_the_reason(embedded_site, recipe):
    cycle = embedded_site.admin.start_cycle(start(embedded_site, 2), recipe=recipe).id
    embedded_site.run(cycle)
    assert "Read more images first" in embedded_site.admin.cycle(cycle).error


def test_the_scheduler_generates_once_enough_is_labelled_and_waits_for_more(embedded_site):
    site, project = embedded_site, start(embedded_site, 40, 60, generator_recipe="cagan")

    def scheduled():
        site.cycle(project)
        site.admin.change_settings(project, automatic_cycles=True)
        started = [job for job in start_due_cycles(site.backend) if job.project_id == project]
        site.admin.change_settings(project, automatic_cycles=False)
        return [site.admin.cancel_cycle(job.id).recipe for job in started].count("cagan")

    assert scheduled() == 0
    label(site, project, range(100))
    assert (scheduled(), scheduled()) == (1, 0)


def test_drawings_are_warned_of_and_painted_out_for_training_and_prediction(embedded_site):
    site, project = embedded_site, start(embedded_site, 0)
    plain = [noise((64, 64 + 8 * (n % 2)), top=30) + 60 for n in range(60)]
    files = [(f"{n}.png", picture_file(drawn_on(each) if n % 2 else each)) for n, each in enumerate(plain)]
    results = site.admin.upload_images(project, files)
    label(site, project, range(60))
    site.cycle(project)
    lines, size = site.admin.status(project).notes[:2]
    assert lines.startswith("Drawn lines alone predict Mass, with a balanced accuracy of up to 100%")
    assert size.startswith("Image size alone predicts Mass")

    def effect_of_lines():
        films = [("a.png", picture_file(each)) for each in (drawn_on(plain[0]), plain[0])]
        marked, clean = (each.probabilities["Mass"] for each in site.predict(project, films))
        return marked - clean

    before = effect_of_lines()
    site.admin.change_settings(project, remove_drawings="green")
    assert site.cycle(project).embedded == 30
    assert site.admin.models(project)[-1].remove_drawings == "green"
    assert abs(effect_of_lines()) < before
    preview = site.admin.request("GET", f"/images/{results[1].image_id}/preview?remove_drawings=green")
    assert pixels_of(preview.content).max() < 100
    assert (pixels_of(site.admin.file(results[1].image_id)) == drawn_on(plain[1])).all()


def test_sizes_that_say_nothing_of_the_class_get_no_warning(embedded_site):
    site, project = embedded_site, start(embedded_site, 0)
    site.admin.upload_images(project, [(f"{n}.png", picture_file(noise((32, 32 + n)))) for n in range(60)])
    label(site, project, range(60))
    site.cycle(project)
    assert not [note for note in site.admin.status(project).notes if "alone predict" in note]
