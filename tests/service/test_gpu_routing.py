"""Which worker trains, and at what size. Workers are stood in for by what they say of themselves."""

from functools import cache

import pytest
import torch
from sqlalchemy import delete

from radloop.errors import Unavailable
from radloop.rules.instance.presence import Presence
from radloop.schemas.jobs import JobQueue
from radloop.tables.instance import Service
from radloop.workflows.upkeep.doctor import _workers
from radloop_worker import consumer
from radloop_worker.jobs import encoder_choice, runner
from radloop_worker.jobs.long_runs import chosen_preset
from radloop_worker.learning import device
from radloop_worker.learning.errors import LearningError


def only_workers(site, **queues_by_device):
    with site.backend.database.write() as db:
        db.execute(delete(Service))
    for name, queues in queues_by_device.items():
        Presence(site.backend, "worker", queues=list(queues), device=name, lacking_weights=[]).show()


@pytest.mark.parametrize(
    ("cuda_takes", "preset", "route", "size"),
    [
        (["train"], None, "train-gpu", "gpu"),
        (["train"], "paper", "train-gpu", "paper"),
        (["train"], "cpu", "train", "cpu"),
        (["fast"], None, "train", "cpu"),
        ([], "gpu", "train", "gpu"),
    ],
)
def test_route_and_size_are_settled_when_a_cycle_is_made(
    own_site, monkeypatch, cuda_takes, preset, route, size
):
    site, sent, sizes = own_site, [], []
    monkeypatch.setattr(site.backend.broker, "send", lambda _, to: sent.append(to))
    monkeypatch.setitem(runner._RECIPES, "finetune", lambda attempt: sizes.append(chosen_preset(attempt)))
    only_workers(site, cpu=JobQueue, cuda=cuda_takes)
    cycle = site.admin.start_cycle(site.project(), recipe="finetune", preset=preset).id
    only_workers(site, cpu=JobQueue, cuda=[] if "train" in cuda_takes else JobQueue)
    if route == "train-gpu":
        assert "GPU" in site.admin.cycle(cycle).stage
        with pytest.raises(Unavailable, match=f"Cycle {cycle} needs a GPU"):
            _workers(site.backend)
    site.run(cycle)
    assert (sent, sizes) == ([route], [size])


@pytest.mark.parametrize(("cpu_takes", "pixels"), [(["fast"], 224), (["predict"], 448)])
def test_images_are_embedded_large_only_if_no_cpu_will_have_to(own_site, monkeypatch, cpu_takes, pixels):
    monkeypatch.setattr(device, "_cuda_error", lambda: None)
    monkeypatch.setattr(own_site.backend.settings, "device", "auto")
    only_workers(own_site, cpu=cpu_takes, cuda=JobQueue)
    assert encoder_choice.pixels_for_workers(own_site.backend) == pixels


def cuda_says(monkeypatch, words):
    def fail(*_, **__):
        raise RuntimeError(words)

    with monkeypatch.context() as patch:
        patch.setattr(torch, "ones", fail)
        (probe := cache(device._cuda_error.__wrapped__))()
    monkeypatch.setattr(device, "_cuda_error", probe)


@pytest.mark.parametrize(
    ("words", "is_a_fault", "on_cuda"),
    [
        ("Found no NVIDIA driver on your system.", False, False),
        ("The NVIDIA driver on your system is too old (found version 12040).", True, False),
        ("CUDA error: no kernel image is available for execution on the device", True, False),
        ("CUDA error: out of memory", False, True),
    ],
)
def test_a_gpu_counts_only_if_a_kernel_runs(monkeypatch, words, is_a_fault, on_cuda):
    cuda_says(monkeypatch, words)
    assert (words in (device.gpu_fault("auto") or ""), device.gpu_fault("cpu")) == (is_a_fault, None)
    assert (device.choose_device().type == "cuda") == on_cuda


def test_doctor_names_why_a_gpu_worker_did_not_start(own_site, monkeypatch):
    cuda_says(monkeypatch, "The NVIDIA driver on your system is too old (found version 12040).")
    monkeypatch.setattr(own_site.backend.settings, "device", "cuda")
    with pytest.raises(LearningError, match=r"driver 580.*too old"):
        consumer.consume(own_site.backend, list(JobQueue))
    with pytest.raises(Unavailable, match=r"cannot use its GPU.*driver 580.*too old"):
        _workers(own_site.backend)
