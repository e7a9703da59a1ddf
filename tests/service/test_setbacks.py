"""GPUs, and jobs that meet a full or absent store. No GPU is needed: its answers are stood in for."""

from contextlib import ExitStack

import pytest
import torch

from radloop.errors import StoreUnavailable
from radloop.platform.settings import Settings
from radloop.tables.models import ModelVersion
from radloop_worker.jobs import gpus
from radloop_worker.jobs.rank.promote import choose_ensemble
from radloop_worker.learning.backbone import Backbone
from radloop_worker.learning.evaluation import Comparison, Estimate
from radloop_worker.learning.finetune import FineTuning
from radloop_worker.learning.volumes.training import EnsembleTraining
from tests.service.test_ct import ct_project, nodule
from tests.service.test_synthetic import start

NO_ROOM = torch.OutOfMemoryError("CUDA out of memory.")


def test_each_gpu_takes_one_job_whichever_worker_asks(tmp_path, monkeypatch):
    settings = Settings(gpu_lock_dir=tmp_path)
    with gpus.training_slot(settings) as first, gpus.training_slot(settings) as second:
        assert (first, second) == ({}, None)
    with ExitStack() as stack:

        def place(visible):
            monkeypatch.setattr(gpus, "visible_gpus", lambda _: visible)
            return stack.enter_context(gpus.training_slot(settings))

        both, in_a_container = {"a": "0", "b": "1"}, {"b": "0"}
        assert [place(each) for each in (both, in_a_container, both, both)] == [
            {"CUDA_VISIBLE_DEVICES": "1", "RADLOOP_DEVICE": "cuda"},
            None,
            {"CUDA_VISIBLE_DEVICES": "0", "RADLOOP_DEVICE": "cuda"},
            None,
        ]
    with gpus.training_slot(settings) as again:
        assert again


@pytest.mark.parametrize(
    ("room", "tried", "state"), [(4, [8, 4], "succeeded"), (0, [8, 4, 2, 2, 2], "failed")]
)
def test_out_of_memory_halves_the_batch(embedded_site, monkeypatch, room, tried, state):
    site, batches, step, cells = embedded_site, {}, FineTuning._train_step, Backbone.cells

    def cramped_step(self, *arguments):
        if batches.setdefault(self, self.preset.batch) > room:
            raise NO_ROOM
        return step(self, *arguments)

    def cramped_cells(self, images):
        if len(images) > 3:
            raise NO_ROOM
        return cells(self, images)

    monkeypatch.setattr(FineTuning, "_train_step", cramped_step)
    monkeypatch.setattr(Backbone, "cells", cramped_cells)
    cycle = site.admin.start_cycle(start(site), recipe="finetune", preset="smoke")
    while (cycle := site.admin.cycle(cycle.id)).state == "queued":
        site.run(cycle.id)
    assert (list(batches.values()), cycle.state) == (tried, state)
    assert state == "succeeded" or "ran out of memory" in cycle.error


def test_out_of_memory_midway_goes_on_from_the_checkpoint(embedded_site, monkeypatch):
    site, steps, step = embedded_site, [], FineTuning._train_step

    def cramped_step(self, *arguments):
        if self.history and self.preset.batch == 8:
            raise NO_ROOM
        steps.append((self.preset.batch, len(self.history)))
        return step(self, *arguments)

    monkeypatch.setattr(FineTuning, "_train_step", cramped_step)
    monkeypatch.setattr(site.backend.settings, "checkpoint_seconds", 0)
    cycle = site.admin.start_cycle(start(site), recipe="finetune", preset="smoke").id
    site.run(cycle)
    site.run(cycle)
    assert site.admin.cycle(cycle).state == "succeeded"
    assert sorted(set(steps), key=steps.index)[:2] == [(8, 0), (4, 1)]


def test_out_of_memory_does_not_change_the_ensembles_networks(embedded_site, monkeypatch):
    site, tried = embedded_site, []

    def cramped_step(self, *_):
        tried.append((self.preset.at_once, self.model.layout.group_norm))
        raise NO_ROOM

    monkeypatch.setattr(EnsembleTraining, "_step", cramped_step)
    site.admin.upload_images(project := ct_project(site), [(f"{n}.nii.gz", nodule(n % 2)) for n in range(16)])
    site.add_table(project, "file,label", *(f"{n},{('Small', 'Large')[n % 2]}" for n in range(16)))
    site.cycle(project)
    cycle = site.admin.start_cycle(project, recipe="finetune", preset="smoke", at_once=8).id
    site.run(cycle)
    site.run(cycle)
    assert tried == [(8, False), (4, False)]


def test_a_full_store_makes_training_wait_and_keeps_its_checkpoint(embedded_site, monkeypatch):
    site, put, steps, step = embedded_site, embedded_site.backend.objects.put, [], FineTuning._train_step

    def only_checkpoints(key, data):
        if not key.startswith("checkpoints"):
            raise StoreUnavailable("The object store is full.")
        put(key, data)

    monkeypatch.setattr(
        FineTuning, "_train_step", lambda self, *rest: steps.append(self.step) or step(self, *rest)
    )
    cycle = site.admin.start_cycle(start(site), recipe="finetune", preset="smoke").id
    with monkeypatch.context() as patch:
        patch.setattr(site.backend.objects, "put", only_checkpoints)
        site.run(cycle)
    assert (site.admin.cycle(cycle).state, site.admin.cycle(cycle).stage) == (
        "queued",
        "Waiting to try again. The object store is full.",
    )
    site.run(cycle)
    assert site.admin.cycle(cycle).state == "succeeded" and steps == sorted(set(steps))


@pytest.mark.parametrize(
    ("aucs", "knows", "serves"),
    [
        ((0.8, 0.7, 0.9), ["1", "2", "3"], "old"),  # a finding was retired since
        ((0.8, 0.92, 0.9), ["1", "2"], "new"),
        ((0.91, 0.7, 0.9), ["1", "2"], None),
        ((0.8, 0.7, 0.9), ["1"], "old"),  # it lacks one, and is clearly better on the other
        ((0.89, 0.7, 0.9), ["1"], None),
    ],
)
def test_a_serving_ensemble_is_never_replaced_uncompared(aucs, knows, serves):
    models = {
        "head": ModelVersion(findings=["1", "2"]),
        "new": ModelVersion(findings=["1", "2"]),
        "old": ModelVersion(findings=knows),
    }
    auc = dict(zip(models.values(), aucs, strict=True))

    def compare(model, other):
        gap = auc[model] - auc[other]
        return Comparison(
            "better" if gap > 0.05 else "no_clear_difference", Estimate(gap, gap - 0.05, gap + 0.05)
        )

    assert choose_ensemble(*models.values(), ["1", "2"], compare) is models.get(serves)
