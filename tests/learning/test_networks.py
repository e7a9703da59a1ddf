from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from radloop_worker.learning.backbone import DINOV2, PAPER_NETWORKS, Backbone
from radloop_worker.learning.errors import LearningError
from radloop_worker.learning.finetune import PRESETS, FineTuning, augment, random_changes
from radloop_worker.learning.task_types import MULTILABEL
from radloop_worker.learning.weights import hub_file
from tests.support.files import asymmetric, noise

FILM = (255 * asymmetric(64, 64)).astype(np.uint8)


def test_one_network_from_timm_from_hugging_face_and_from_a_folder(tmp_path):
    def maps(source):
        backbone = Backbone(source, 112)
        with torch.no_grad():
            return backbone.maps(backbone.batch([FILM]))[-1]

    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(hub_file(f"timm/{DINOV2}", name))
    for source in ("facebook/dinov2-small", f"timm/{DINOV2}", tmp_path):
        assert torch.allclose(maps(source), maps(DINOV2), atol=1e-3)
    with pytest.raises(LearningError, match=r"config\.json"):
        Backbone(Path(tmp_path / "empty"), 112)


def tuning(name, **changes):
    labels = (np.arange(48) % 2).astype(np.int8)[:, None]
    images = np.random.default_rng(0).integers(100, size=(48, 64, 64)).astype(np.uint8)
    images[:, 16:48, 16:48] += 120 * labels[:, :, None].astype(np.uint8)
    preset = replace(PRESETS["smoke"], **{"pixels": 64, "epochs": 3} | changes)
    return FineTuning(
        Backbone(name, 64), images, labels, np.arange(48), task=MULTILABEL, preset=preset, seed=0
    ), images


@pytest.mark.parametrize("name", [DINOV2, *PAPER_NETWORKS.values()])
def test_every_network_is_tuned_from_its_first_layer_on(name):
    run, images = tuning(name, most_images_seen=32)
    first = next(p for key, p in run.backbone.named_parameters() if key.endswith("weight")).detach().clone()
    list(run.run())
    assert not torch.equal(
        first, next(p for key, p in run.backbone.named_parameters() if key.endswith("weight"))
    )
    assert np.isfinite(run.logits(images[:4])).all()


def test_a_resumed_run_is_the_same_run_and_it_learns():
    whole, images = tuning(PAPER_NETWORKS["resnet18"])
    list(whole.run())
    first, _ = tuning(PAPER_NETWORKS["resnet18"])
    next(stage for stage in first.run() if first.history)
    resumed, _ = tuning(PAPER_NETWORKS["resnet18"])
    resumed.restore(first.state())
    assert len(list(resumed.run())) == whole.step - first.step > 0
    logits = whole.logits(images)
    assert np.allclose(resumed.logits(images), logits, atol=1e-4)
    assert roc_auc_score(np.arange(48) % 2, logits[:, 0]) > 0.85


def test_it_stops_when_held_out_patients_stop_improving():
    run, _ = tuning(PAPER_NETWORKS["resnet18"], epochs=50, most_images_seen=10_000)
    run._targets[run.early_stopping_set] = 1 - run._targets[run.early_stopping_set]
    list(run.run())
    assert len(run.history) < 10


def test_a_film_is_mirrored_only_by_the_papers_preset():
    batch = torch.tensor(FILM).float().expand(64, 1, 64, 64) + torch.tensor(noise((64, 64), 2))

    def mirrored(mirror):
        moved = augment(batch, random_changes(np.random.default_rng(0), 64), mirror=mirror)[:, 0, 24:40]
        return int((moved[..., 16:28].mean((1, 2)) > moved[..., 36:48].mean((1, 2))).sum())

    assert mirrored(False) == 0 < mirrored(True)
    assert [name for name, preset in PRESETS.items() if preset.mirror] == ["paper"]
