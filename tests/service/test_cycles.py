"""The rank cycle. Promises 3 and 7."""

import hashlib
import json
from uuid import UUID

import pytest
from safetensors.numpy import load
from sqlalchemy import select, update
from sqlalchemy.exc import DBAPIError

from radloop.tables.models import ModelVersion
from radloop.tables.queue import Task
from tests.support.files import noise, noise_png, picture_file
from tests.support.site import ABSENT, drain, refused


def film(mass):
    """Noise, with a bright square where there is a mass."""
    pixels = noise((32, 32), top=100)
    pixels[4:16, 4:16] += 150 * mass
    return picture_file(pixels)


def add_films(site, project, count):
    """Every other one has a mass. Returns image id -> whether it has."""
    results = site.admin.upload_images(project, [(f"{n}.png", film(n % 2 == 1)) for n in range(count)])
    return {result.image_id: n % 2 == 1 for n, result in enumerate(results)}


def label(site, project, numbers, wrong=False):
    return site.add_table(project, "file,Mass", *(f"{n}.png,{(n + wrong) % 2}" for n in numbers))


def model_file(site, project, version):
    return site.admin.request("GET", f"/projects/{project}/models/{version}/file").content


def test_with_no_images_no_labels_one_class_and_no_pool(site):
    project = site.project(task="multiclass")
    assert site.cycle(project).queued == 0
    site.add_images(project, 30)
    result = site.cycle(project, batch_size=20)
    assert (result.embedded, result.serving_version, result.queued) == (30, None, 20)
    with refused(409, "no model yet"):
        site.admin.predict(project, [("a.png", noise_png())])

    drain(site.admin, project, lambda task: {"Mass": "present"}, limit=20)
    result = site.cycle(project)
    assert (result.embedded, result.serving_version, result.queued) == (0, 1, 10)
    [prediction] = site.predict(project, [("a.png", noise_png())])
    assert prediction.probabilities["Mass"] > 0.8
    assert sum(prediction.probabilities.values()) == pytest.approx(1, abs=1e-5)

    drain(site.admin, project, lambda task: {"Effusion": "present"})
    assert site.cycle(project).queued == 0
    assert site.cycle(project).model_version is None  # the labels have not changed
    assert site.admin.next_task(project) is None


@pytest.fixture(scope="module")
def trained(site):
    project = site.project(findings=["Mass"])
    truth = add_films(site, project, 290)
    label(site, project, range(240))
    site.cycle(project)
    return project, truth


def test_the_model_learns_and_records_what_it_learnt_from(site, trained):
    project, truth = trained
    model = site.admin.models(project)[0]
    assert model.metrics.images == 24
    assert model.metrics.findings["Mass"].auc.value > 0.95
    data = model_file(site, project, 1)
    assert hashlib.sha256(data).hexdigest() == model.sha256
    about = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
    assert (json.loads(about["seed"]), json.loads(about["encoder"])) == (model.seed, model.encoder)

    tensors = load(data)
    used = [UUID(bytes=row.tobytes()) for row in tensors["training.image_ids"]]
    assert {str(i) for i in used} == {
        key for key, row in site.labels(project).items() if row["split"] == "train"
    }
    assert tensors["training.labels"][:, 0].tolist() == [truth[image] for image in used]
    with pytest.raises(DBAPIError, match="append-only"), site.backend.database.write() as db:
        db.execute(update(ModelVersion).values(seed=0))


def test_queued_images_record_both_uncertainties(site, trained):
    picked = select(Task.scores).where(Task.project_id == trained[0], Task.reason != "evaluation")
    scores = [score for (score,) in site.query(picked)]
    assert scores
    assert all(score["epistemic"] > 0 and score["aleatoric"] > 0 for score in scores)


def test_prediction_is_right_independent_of_its_batch_and_keeps_nothing(site, trained):
    project, _ = trained
    files = [("mass.png", film(True)), ("broken.png", b"\x89PNG"), ("clear.png", film(False))]
    before, images = site.objects(), site.admin.status(project).images
    mass, broken, clear = site.predict(project, files)
    assert mass.probabilities["Mass"] > 0.8 > 0.2 > clear.probabilities["Mass"]
    assert (broken.probabilities, "damaged" in broken.error) == (None, True)
    assert site.predict(project, files[:1])[0].probabilities["Mass"] == pytest.approx(
        mass.probabilities["Mass"], abs=0.01
    )
    assert (site.objects(), site.admin.status(project).images) == (before, images)


def test_evaluation_labels_never_reach_the_model_and_a_worse_one_never_serves(site, trained):
    project, truth = trained
    rows = site.labels(project)

    def relabel(split, wrong):
        lines = [
            f"{key},{int(truth[UUID(key)] != wrong)}" for key, row in rows.items() if row["split"] == split
        ]
        site.add_table(project, "image_id,Mass", *lines)
        return site.cycle(project)

    curve = site.admin.curve(project)
    assert relabel("test", wrong=True).model_version is None
    assert site.admin.curve(project) == curve
    assert relabel("validation", wrong=True).model_version is None
    assert site.admin.curve(project)[0].macro_auc.value < 0.1
    relabel("validation", wrong=False)

    result = relabel("train", wrong=True)
    assert (result.model_version, result.comparison.outcome, result.serving_version) == (2, "worse", 1)
    assert site.predict(project, [("mass.png", film(True))])[0].probabilities["Mass"] > 0.8
    assert relabel("train", wrong=False).serving_version == 3


def test_too_few_positives_does_not_hold_back_a_refit(site):
    project = site.project(findings=["Mass"])
    add_films(site, project, 30)
    label(site, project, range(10))
    site.cycle(project)
    label(site, project, range(10, 30))
    result = site.cycle(project)
    assert (result.comparison.outcome, result.serving_version) == ("too_few_positives", 2)


def test_a_new_encoder_takes_over_only_when_everything_is_embedded(site, monkeypatch):
    monkeypatch.setattr("radloop_worker.jobs.encoder_choice.SAMPLE", 32)
    project = site.project(findings=["Mass"])
    add_films(site, project, 100)
    label(site, project, range(10))
    site.cycle(project)
    site.admin.change_settings(project, encoder_pixels=84)
    monkeypatch.setattr(site.backend.settings, "embed_seconds_per_cycle", 0.02)
    result = site.cycle(project)
    assert (result.waiting > 0, result.serving_version, result.queued) == (True, 1, 50)
    monkeypatch.undo()
    assert site.cycle(project).serving_version == 2
    assert [model.encoder["pixels"] for model in site.admin.models(project)] == [64, 84]
    site.admin.change_settings(project, encoder_pixels=64)
    assert site.cycle(project).serving_version == 3


def test_an_unknown_encoder_fails_the_cycle_with_the_cause_and_reading_goes_on(site):
    project = site.project(encoder="no_such_network")
    site.add_images(project, 20)
    cycle = site.admin.start_cycle(project)
    site.run(cycle.id)
    assert "no pretrained model named 'no_such_network'" in site.admin.cycle(cycle.id).error
    assert "last cycle failed" in (note := site.admin.status(project).notes[0]) and "no_such_network" in note
    assert len(drain(site.admin, project, lambda task: ABSENT)) == 20


def test_the_status_says_when_the_macro_auc_leaves_findings_out(embedded_site):
    site, project = embedded_site, embedded_site.project(encoder="resnet18.a1_in1k", encoder_pixels=64)
    add_films(site, project, 120)
    label(site, project, range(120))
    site.cycle(project)
    assert any("only 1 of the 2 findings" in note for note in site.admin.status(project).notes)
