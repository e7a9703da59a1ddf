"""What serves, whose figures are shown, and when cycles pause. Nothing here is mocked."""

import pytest

from radloop.rules.jobs.attempt import Attempt
from radloop.tables.jobs import Job
from tests.service.test_cycles import add_films, film, label
from tests.service.test_jobs import trigger
from tests.support.files import dicom_file, noise, picture_file
from tests.support.site import drain, refused


@pytest.fixture
def site(embedded_site):
    return embedded_site


def metrics(site, project):
    return site.admin.request("GET", f"/projects/{project}/metrics").json()


def fitted_twice(site, findings=("Mass",)):
    """Version 1 has 6 labels, and version 2 has 40."""
    project = site.project(list(findings))
    images = list(add_films(site, project, 100))
    site.fix_splits(train=images[:44], validation=images[44:76], test=images[76:])
    for numbers in ([*range(6), *range(44, 76)], range(40)):
        label(site, project, numbers)
        site.cycle(project)
    return project


def test_a_plateau_pauses_cycles_until_labels_come_and_a_fall_only_warns(site):
    project = site.project(["Mass", "Rare"], automatic_cycles=True)
    images = list(add_films(site, project, 580))
    site.fix_splits(validation=images[:40], train=images[40:])
    for end in (370, 420, 480, 550):
        label(site, project, range(end))
        site.cycle(project)
    status = site.admin.status(project)
    assert [(each.finding, each.outcome) for each in status.trends] == [
        ("Mass", "plateau"),
        ("Rare", "too_few_positives"),
    ]
    assert status.paused_because is None

    site.admin.change_finding(project, site.admin.findings(project)[1].id, retired=True)
    site.cycle(project)
    assert "From 330 to 510 labels" in site.admin.status(project).paused_because
    assert trigger(site, project, days=2) is None
    drain(
        site.admin, project, lambda task: {"Mass": ["absent", "present"][images.index(task.image_id) % 2]}, 1
    )
    assert site.admin.status(project).paused_because is None
    site.cycle(project)
    assert site.admin.status(project).paused_because

    label(site, project, range(40, 500), wrong=True)
    assert site.admin.status(project).paused_because is None
    site.cycle(project)
    status = site.admin.status(project)
    assert (status.paused_because, status.trends[0].outcome) == (None, "falling")
    assert "Mass has got worse" in status.notes[0] and "does not serve" in status.notes[1]

    label(site, project, range(40, 500))
    site.cycle(project)
    site.admin.resume_cycles(project)
    site.cycle(project)
    assert trigger(site, project, days=2) == "timetable"
    site.admin.change_settings(project, automatic_cycles=False)


def spotted(mass, rare):
    pixels = noise((32, 32), top=100)
    pixels[2:14, 2:14] += 150 * mass
    pixels[18:30, 18:30] += 150 * rare
    return picture_file(pixels)


def two_findings(site, project, numbers, wrong=False):
    site.add_table(
        project, "file,Mass,Rare", *(f"{n}.png,{n % 2},{int((n % 5 == 0) != wrong)}" for n in numbers)
    )
    return site.cycle(project)


def spotted_project(site):
    """Validation has 9 patients with the rare finding."""
    project = site.project(["Mass", "Rare"])
    files = [(f"{n}.png", spotted(n % 2, n % 5 == 0)) for n in range(105)]
    images = [each.image_id for each in site.admin.upload_images(project, files)]
    site.fix_splits(train=images[:60], validation=images[60:])
    return project


def test_a_collapse_on_one_rare_finding_never_serves_and_is_named(site):
    project = spotted_project(site)
    two_findings(site, project, range(105))
    result = two_findings(site, project, range(60), wrong=True)
    [loss] = result.comparison.worse_on
    assert (result.serving_version, result.comparison.against, loss.finding, loss.against) == (
        1,
        1,
        "Rare",
        1,
    )
    with refused(409, "on Rare than version 1"):
        site.asking(site.admin.pin, project, 2)


def test_a_version_that_later_proves_clearly_worse_stops_serving(site):
    project = spotted_project(site)
    two_findings(site, project, range(60))
    assert two_findings(site, project, range(60), wrong=True).serving_version == 2  # nothing to judge it by
    assert two_findings(site, project, range(60, 105)).serving_version == 1


def test_the_figures_and_scores_on_show_are_those_of_the_version_in_service(site):
    project = fitted_twice(site)
    first, second = (model.metrics.findings["Mass"] for model in site.admin.models(project))
    assert metrics(site, project)["findings"]["Mass"]["threshold"] == second.threshold != first.threshold
    site.asking(site.admin.pin, project, 1)
    assert metrics(site, project)["findings"]["Mass"]["threshold"] == first.threshold
    assert not any(image.probabilities for image in site.admin.images(project).images)
    reply = site.asking(site.admin.predict_with_thresholds, project, [("a.png", film(True))])
    assert (reply.model_version, reply.thresholds) == (1, {"Mass": first.threshold})
    with refused(409, "Someone else"):
        site.admin.request("PUT", f"/projects/{project}/serving", json={"version": None, "based_on": 0})


def test_reports_and_cards_keep_their_findings_and_an_empty_test_split_makes_no_report(site):
    project = fitted_twice(site, ["Mass", "Other"])
    with refused(409, "0 labelled images"):
        site.asking(site.admin.final_report, project)
    label(site, project, range(76, 100))
    report = site.asking(site.admin.final_report, project)
    assert report.number == 1
    mass, other = site.admin.findings(project)
    site.admin.change_finding(project, mass.id, retired=True)
    site.admin.change_finding(project, other.id, name="Renamed")
    assert site.admin.request("GET", f"/projects/{project}/reports").json() == [
        report.model_dump(mode="json")
    ]
    assert "| Mass | 16 | 16 |" in site.admin.request("GET", f"/projects/{project}/models/2/card").text


def test_synthetic_images_that_break_a_shortcut_win_their_trial(site):
    def mass(kind):
        """In real training images a mass comes with a bright film. Everywhere else it comes with a dark one."""
        present, brightness = kind
        pixels = noise((32, 32), top=20) + brightness
        pixels[4:16, 4:16] += 70 * present
        return pixels

    project = site.project(["Mass"], evaluation_share=0)
    kinds = [(0, 20), (1, 160)] * 20 + [(0, 160), (1, 20)] * 20
    real = site.admin.upload_images(
        project, [(f"{n}.png", picture_file(mass(kind))) for n, kind in enumerate(kinds)]
    )
    site.fix_splits(
        train=[each.image_id for each in real[:40]], validation=[each.image_id for each in real[40:]]
    )
    label(site, project, range(80))
    site.cycle(project)
    files = [
        (
            "s.dcm",
            dicom_file(values=mass(kind), bits=8, WindowCenter=128, WindowWidth=256, SyntheticData="YES"),
        )
        for kind in kinds[40:60]
    ]
    answers = {
        each.image_id: ["absent", "present"][n % 2]
        for n, each in enumerate(site.admin.upload_images(project, files))
    }
    drain(site.user("reader", project), project, lambda task: {"Mass": answers[task.image_id]})
    assert site.cycle(project).serving_version == 2
    assert site.admin.synthetic(project).trial.won and site.admin.models(project)[1].synthetic_labels == 20


def test_asking_twice_for_a_training_gives_the_one_that_runs(site):
    project = site.project()
    first = site.admin.start_cycle(project, recipe="cagan")
    with site.backend.database.read() as db:
        job = db.get_one(Job, first.id)
    assert Attempt.claim(site.backend, job)
    assert site.admin.start_cycle(project, recipe="cagan").id == first.id
    site.admin.cancel_cycle(first.id)
    assert site.admin.cancel_cycle(site.admin.start_cycle(project, recipe="cagan").id).id != first.id
