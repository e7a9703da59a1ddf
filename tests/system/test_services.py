"""Every service as its own process, on both deployments. Promise 1."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from radloop_client import Client
from tests.service.test_cycles import add_films, film
from tests.support.files import noise_png
from tests.support.processes import QUICK
from tests.support.programs import eventually
from tests.support.site import ABSENT, drain


@pytest.fixture(scope="module")
def services(launch):
    with ExitStack() as stack:
        yield launch(stack, **QUICK)


def test_the_scheduler_alone_drives_the_loop_and_nothing_calls_out(services):
    admin, project = services.admin, services.project(["Mass"], automatic_cycles=True, batch_size=20)
    truth = add_films(services, project, 80)
    eventually(lambda: admin.status(project).tasks_open == 20, 180)
    reader = services.user("reader", project)
    for version in (1, 2):
        drain(
            reader, project, lambda task: {"Mass": "present" if truth[task.image_id] else "absent"}, limit=20
        )
        eventually(lambda wanted=version: (admin.status(project).serving_model or 0) >= wanted)
    assert "request" not in {cycle.trigger for cycle in admin.cycles(project)}
    mass, clear = admin.predict(project, [("a.png", film(True)), ("b.png", film(False))])
    assert mass.probabilities["Mass"] > 0.5 > clear.probabilities["Mass"]
    assert "Traceback" not in services.log.read_text()

    ours = [
        each for each in psutil.Process().children(recursive=True) if "radloop_" in " ".join(each.cmdline())
    ]
    calling_out = {
        p.cmdline()[-1] for p in ours for c in p.net_connections() if c.raddr and c.raddr.ip != "127.0.0.1"
    }
    assert len(ours) >= 3
    assert calling_out <= {"radloop_worker"}  # for the encoder's weights


def test_nothing_acknowledged_is_lost_when_any_process_is_killed(services):
    project = services.project()
    patient = Client(services.url, services.token, patience=60)
    stop, uploaded, read = threading.Event(), {}, []

    def upload():
        while not stop.wait(0.02):
            data = noise_png()
            uploaded[patient.upload_images(project, [("a.png", data)])[0].image_id] = data

    def answer():
        while not stop.is_set():
            read.extend(drain(patient, project, limit=1))

    def wait_for_more_reads():
        goal = len(read) + 10
        eventually(lambda: len(read) >= goal or any(each.done() for each in busy))

    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(upload), pool.submit(answer)]
        try:
            for service in ("api", "scheduler", "api"):
                wait_for_more_reads()
                services.kill(service)
            wait_for_more_reads()
        finally:
            stop.set()
            [each.result() for each in busy]
    status = patient.status(project)
    assert (status.images, status.reads) == (len(uploaded), len(read))
    assert services.labels(project).keys() == {str(task.image_id) for task in read}
    assert all(patient.file(image) for image in uploaded)


def test_training_runs_in_a_process_of_its_own_that_ends_when_cancelled(services):
    admin, project = services.admin, services.project()
    services.add_images(project, 60)
    services.add_table(project, "file,Mass", *(f"{n}.png,{n % 2}" for n in range(60)))
    cycle = admin.start_cycle(project, recipe="finetune", preset="paper", network="resnet18")
    eventually(lambda: "Fine-tuning" in (admin.cycle(cycle.id).stage or ""), 180)
    [child] = [each for each in psutil.Process().children(recursive=True) if "--job" in each.cmdline()]
    admin.cancel_cycle(cycle.id)
    eventually(lambda: not child.is_running())


def test_a_cycle_outlives_its_worker_and_publishes_once(services):
    admin, project = services.admin, services.project(encoder_pixels=224)
    services.add_images(project, 100)
    drain(admin, project, lambda task: ABSENT, limit=10)
    cycle = admin.start_cycle(project)
    eventually(lambda: "Embedding" in (admin.cycle(cycle.id).stage or ""), 180)
    services.kill("worker")
    assert admin.wait_for_cycle(cycle.id, 120).state == "succeeded"
    assert [model.version for model in admin.models(project)] == [1]
    assert admin.status(project).tasks_open == 50
    assert "worker fell silent" in services.log.read_text()
