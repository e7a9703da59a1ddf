"""The registry, fine-tuning, and what a project reports about its own learning."""

import io
import json
from collections import Counter
from uuid import UUID

import cv2
import numpy as np
import onnxruntime
import pytest
from sqlalchemy import select, update

from radloop.rules.jobs.attempt import Attempt
from radloop.tables.images import Image
from radloop.tables.jobs import Job
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.tables.queue import Task
from radloop_worker.jobs.encoding import open_encoder
from radloop_worker.jobs.workspace import Snapshot
from tests.service.test_cycles import add_films, film, label
from tests.service.test_jobs import claim, fall_silent
from tests.support.files import noise, picture_file, pixels_of
from tests.support.site import drain, refused


@pytest.fixture
def site(embedded_site):
    return embedded_site


def answering(truth):
    return lambda task: {"Mass": "present" if truth[task.image_id] else "absent"}


@pytest.fixture(scope="module")
def versions(embedded_site):
    """Versions 1 and 2 are good, and 3 was fitted to reversed labels."""
    site, project = embedded_site, embedded_site.project(findings=["Mass"])
    truth = add_films(site, project, 260)
    for numbers in (range(200), range(200, 260)):
        label(site, project, numbers)
        site.cycle(project)
    training = [key for key, row in site.labels(project).items() if row["split"] == "train"]
    for wrong in (True, False):
        site.add_table(
            project, "image_id,Mass", *(f"{key},{int(truth[UUID(key)] != wrong)}" for key in training)
        )
        if wrong:
            site.cycle(project)
    return project


def test_compare_roll_back_and_let_go(site, versions):
    project, admin = versions, site.admin
    assert site.asking(admin.compare, project, 3).outcome == "worse"
    with refused(409, "clearly worse"):
        site.asking(admin.pin, project, 3)
    site.asking(admin.pin, project, 1)
    assert (site.cycle(project).model_version, site.cycle(project).model_version) == (4, None)
    assert [model.version for model in admin.models(project) if model.pinned] == [1]
    admin.pin(project, None)
    assert site.cycle(project).serving_version == 5


def test_the_onnx_file_gives_the_servers_answers(site, versions):
    project, onnx, card = versions, io.BytesIO(), io.BytesIO()
    version, films = site.admin.status(project).serving_model, [film(True), film(False), film(True)]
    site.asking(site.admin.download_model, project, version, "onnx", onnx)
    site.admin.download_model(project, version, "card", card)
    assert "(batch, 1, 64, 64)" in card.getvalue().decode()
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(onnx.getvalue())
    batch = np.stack([cv2.resize(pixels_of(each), (64, 64), interpolation=cv2.INTER_CUBIC) for each in films])
    [outside] = session.run(["probabilities"], {"image": batch[:, None].astype(np.float32)})
    served = [
        each.probabilities["Mass"] for each in site.predict(project, [("a.png", each) for each in films])
    ]
    assert outside[:, 0] == pytest.approx(served, abs=0.02)
    assert json.loads(session.get_modelmeta().custom_metadata_map["findings"]) == ["Mass"]
    assert site.objects("temporary") == set()


def test_the_final_report_is_on_the_test_split_and_every_look_is_kept(site, versions):
    project = versions
    first, again = (site.asking(site.admin.final_report, project) for _ in range(2))
    assert again == first
    tested = next(key for key, row in site.labels(project).items() if row["split"] == "test")
    site.add_table(project, "image_id,Mass", f"{tested},-1")
    second = site.asking(site.admin.final_report, project)
    mass = first.metrics.findings["Mass"]
    assert first.metrics.images == sum(row["split"] == "test" for row in site.labels(project).values())
    assert mass.threshold == site.admin.models(project)[first.version - 1].metrics.findings["Mass"].threshold
    assert (mass.ppv.value > 0.9, list(first.by_view), second.number) == (True, ["not stated"], 2)
    assert [event.project_id for event in site.admin.audit_events(action="report.create", limit=2)] == [
        project
    ] * 2


def test_picks_say_why_and_hints_steer_them_without_becoming_labels(site):
    project = site.project(["Mass"])
    images = list(add_films(site, project, 200))
    result = site.add_table(
        project, "file,hint", *(f"{n}.png,{'mass' if n % 4 == 1 else ''}" for n in range(200))
    )
    assert (result.hints_set, result.imported, site.labels(project)) == (50, 0, {})
    site.cycle(project)
    why = {
        image.id: image.picked_as for image in site.admin.images(project, limit=200).images if image.picked_as
    }
    assert set(why.values()) == {"random", "hint", "unusual", "representative", "evaluation"}
    assert {images.index(image) % 4 for image, reason in why.items() if reason == "hint"} == {1}


def test_a_readers_slips_go_to_someone_else_blind(site):
    project = site.project(["Mass"], batch_size=60)
    truth, first = add_films(site, project, 120), site.user("reader", project)
    slips = set(list(truth)[::21])
    drain(first, project, answering({image: has != (image in slips) for image, has in truth.items()}))
    site.cycle(project)
    doubts = site.admin.doubts(project)
    assert doubts
    assert {doubt.image_id for doubt in doubts} <= slips
    assert first.next_task(project) is None
    second = [task.image_id for task in drain(site.user("reader", project), project, answering(truth))]
    assert second == [doubt.image_id for doubt in doubts[:3]]
    assert set(site.admin.disputes(project).image_ids) == set(second)


def test_unequal_draws_on_record_keep_their_probabilities_and_are_weighted_back(site):
    project = site.project(["Mass"], evaluation_share=0.8, batch_size=10)
    results = site.admin.upload_images(project, [(f"{n}.png", film(n % 2 == 1)) for n in range(300)])
    truth = {result.image_id: n % 2 == 1 for n, result in enumerate(results)}
    site.cycle(project)
    drain(site.admin, project, answering(truth), limit=20)
    site.cycle(project)
    drawn = (Task.project_id == project, Task.reason == "evaluation", Task.state == "done")
    of_each_split = select(Patient.split, Task.probability).select_from(Task).join(Image).join(Patient)
    assert Counter(split for split, _ in site.query(of_each_split.where(*drawn).distinct())) == {
        "validation": 1,
        "test": 1,
    }

    ill = Task.image_id.in_([image for image, has_mass in truth.items() if has_mass])
    with site.backend.database.write() as db:
        db.get_one(Project, project).learning.unequal_evaluation_draws = True
        db.execute(update(Task).where(*drawn, ill).values(probability=1.0))
    site.cycle(project)
    assert site.query(select(Task.probability).where(*drawn, ill).distinct()) == [(1.0,)]
    with site.backend.database.read() as db:
        snapshot = Snapshot(Attempt(site.backend, Job()), db.get_one(Project, project))
    images = snapshot.evaluation_set
    assert len(set(images.inclusion_probabilities)) == 2
    assert np.ptp(snapshot.evaluator.weights * images.inclusion_probabilities) == pytest.approx(0, abs=1e-6)


def start_tuning(site):
    project = site.project(["Mass"])
    add_films(site, project, 130)
    label(site, project, range(120))
    site.cycle(project)
    return project, site.admin.start_cycle(project, recipe="finetune", preset="smoke").id


def test_fine_tuning_resumes_and_is_not_adopted_without_evidence(site, monkeypatch):
    from radloop_worker.jobs.finetune import run_finetune
    from radloop_worker.learning.finetune import FineTuning

    project, cycle = start_tuning(site)
    steps, train = [], FineTuning._train_step

    def step(self, *arguments):
        steps.append(self.step)
        if len(steps) == 6:
            fall_silent(site, cycle)
            second.append(claim(site, cycle))
        return train(self, *arguments)

    second = []
    monkeypatch.setattr(FineTuning, "_train_step", step)
    monkeypatch.setattr(site.backend.settings, "checkpoint_seconds", 0)
    monkeypatch.setattr("radloop_worker.jobs.long_runs._SECONDS_BETWEEN_REPORTS", 0)
    site.run(cycle)
    run_finetune(second[0])
    result = site.admin.cycle(cycle).result
    assert steps.count(0) == 1
    assert steps.count(steps[5]) == 2
    assert (result.fine_tuning.adopted, result.comparison.outcome) == (False, "too_few_positives")
    assert site.objects("checkpoints") == set()
    assert site.cycle(project).model_version is None


def textured(mass):
    """A mass is a checkerboard, which shrinking to 64 pixels averages away."""
    return picture_file(
        (noise((128, 128), top=20) + (np.indices((128, 128)).sum(0) % 2 * 200 if mass else 100)).astype(
            np.uint8
        )
    )


def test_a_tuned_encoder_that_validation_prefers_takes_over(site):
    project = site.project(["Mass"])
    images = [
        each.image_id
        for each in site.admin.upload_images(project, [(f"{n}.png", textured(n % 2)) for n in range(100)])
    ]
    site.fix_splits(train=images[:60], validation=images[60:])
    label(site, project, range(100))
    site.cycle(project)
    result = site.cycle(project, recipe="finetune", preset="smoke")
    assert (result.comparison.outcome, result.fine_tuning.adopted) == ("better", True)
    assert site.admin.status(project).serving_model == 1
    assert site.cycle(project).serving_version == 2
    encoder = site.admin.models(project)[1].encoder
    assert (encoder["name"], encoder["fine_tuned"]) == ("local:tiny", True)
    assert set() < open_encoder(site.backend, encoder).tuned_on <= set(images[:60])
    mass, clear = site.predict(project, [("a.png", textured(True)), ("b.png", textured(False))])
    assert mass.probabilities["Mass"] > 0.5 > clear.probabilities["Mass"]
