import json
import os
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub.constants import HF_HOME

from radloop.errors import Invalid
from radloop.inputs.tables.inference import infer_findings
from radloop_worker.learning.generators.cagan.presets import PRESETS
from radloop_worker.simulation import generation
from radloop_worker.simulation.dataset import Dataset
from radloop_worker.simulation.study import run_study
from tests.service.test_ct import nodule
from tests.service.test_cycles import film
from tests.support.ct import classic, hounsfield
from tests.support.files import picture_file
from tests.support.processes import BIN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("file,findings\na,normal\nb,Viral\nc,viral", (["normal", "Viral"], "multiclass")),
        ("title\nfile;findings\na;No Finding\nb;Mass", (["Mass"], "multilabel")),
        ("file,findings\na,normal\nb,Mass|Effusion", (["Effusion", "Mass"], "multilabel")),
        ("Path,Patient ID,Age,hint,No Finding,Mass\na,1,60,1,1,\nb,0,1,0,,-1.0", (["Mass"], "multilabel")),
    ],
)
def test_the_findings_are_taken_from_the_table(text, expected):
    assert infer_findings(text.encode()) == expected


def test_a_table_without_findings():
    with pytest.raises(Invalid, match="names no finding"):
        infer_findings(b"file,patient\na,1")


@pytest.mark.services
@pytest.mark.parametrize("model", ["default", "paper"])
def test_the_command(tmp_path, model):
    (tmp_path / "films").mkdir()
    for n in range(80):
        (tmp_path / f"films/{n}.png").write_bytes(film(n % 4 == 0))
    rows = [f"{n}.png,p{n // 2},{'No Finding' if n % 4 else 'Mass'}" for n in range(80)]
    (tmp_path / "pool.csv").write_text("\n".join(["file,patient,findings", *rows[:60], "lost.png,x,Mass"]))
    (tmp_path / "test.csv").write_text("\n".join(["file,patient,findings", *rows[58:]]))
    command = [
        BIN / "radloop",
        "simulate",
        "films",
        "--labels",
        "pool.csv",
        "--budgets",
        "0.5,100%",
        "--seeds",
        "2",
    ]
    command += ["--model", model, "--pixels", "112", "--json", "out.json", "--plot", "out.png"]
    command += ["--test", "films", "--test-labels", "test.csv"] * (model == "paper")
    variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": HF_HOME}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=True)
    assert "row 62 (lost.png)" in done.stderr
    assert ("2 test images are left out" in done.stderr) == (model == "paper")
    result = json.loads((tmp_path / "out.json").read_text())
    assert (result["pool"], list(result["curves"])) == (60 if model == "paper" else 44, ["auto", "random"])
    half, whole = result["curves"]["auto"]
    assert half.keys() >= {"share", "labels", "auc", "auc_low", "auc_high", "positives_found"}
    assert (whole["labels"], whole["positives_found"], whole["auc"]) == (
        result["pool"],
        1,
        pytest.approx(result["full_auc"]),
    )
    assert result["full_auc"] > 0.95
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_command_with_generation_and_its_experiments(tmp_path):
    for folder in ("films", "masks"):
        (tmp_path / folder).mkdir()
    for n in range(48):
        (tmp_path / f"films/{n}.png").write_bytes(film(n % 2 == 0))
        (tmp_path / f"masks/{n}.png").write_bytes(picture_file(np.pad(np.full((16, 16), 255, np.uint8), 8)))
    rows = [f"{n}.png,{n % 2}" for n in range(48)]
    (tmp_path / "pool.csv").write_text("\n".join(["file,Mass", *rows]))
    command = "simulate films --labels pool.csv --budgets 0.7 --seeds 1 --strategy eq8 --json out.json"
    command += (
        " --encoder resnet18.a1_in1k --pixels 64 --recipe cagan --preset smoke --masks masks --experiments"
    )
    variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": HF_HOME}
    done = subprocess.run(
        [BIN / "radloop", *command.split()], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "out.json").read_text())
    assert list(result["curves"]) == ["eq8", *generation.ARMS, *generation.ABLATIONS]
    assert {points[0]["labels"] for points in result["curves"].values()} == {25}
    experiments = result["experiments"]
    assert experiments["growth"]["random"][0] == experiments["trained_on"]["real"]["real"] > 0.9
    assert "Tested on mixed" in done.stdout


def test_a_simulated_generator_sees_only_what_has_been_read(monkeypatch):
    rng, seen = np.random.default_rng(0), []
    labels = (np.arange(60) % 2).astype(np.int8)[:, None]
    previews = [picture_file(np.full((8, 8), n, np.uint8)) for n in range(60)]
    masks = [previews[0] if n in (0, 59) else None for n in range(60)]
    dataset = Dataset(
        ["Mass"], "multilabel", previews, labels, np.arange(60), np.zeros(60, np.float32), masks
    )

    def training(films, *_):
        seen.append((films.images[:, 0, 0].tolist(), films.outlined[:, 0, 0].tolist()))
        return SimpleNamespace(run=tuple, model=generation._Augmenter(PRESETS["smoke"]))

    def features(images):
        return rng.normal(size=(len(images), 4)).astype(np.float16)

    monkeypatch.setattr(generation, "CaganTraining", training)
    run_study(
        dataset,
        features(previews),
        lambda _: (np.arange(50), np.arange(50, 60)),
        paper=True,
        strategies=["random"],
        budgets=[0.4, 0.8],
        seeds=[0],
        plan=generation.Plan(PRESETS["smoke"], False, 100, False, features, torch.device("cpu")),
    )
    (first, outlined), (second, _) = seen
    assert (len(first), len(second), outlined) == (20, 40, [0])
    assert set(first) < set(second) < set(range(50))


@pytest.mark.services
def test_the_command_takes_nifti_files_and_folders_of_slices(tmp_path):
    (tmp_path / "scans/series").mkdir(parents=True)
    for n in range(40):
        (tmp_path / f"scans/{n}.nii.gz").write_bytes(nodule(n % 2))
    for n, file in enumerate(classic(hounsfield())):
        (tmp_path / f"scans/series/slice{n}.dcm").write_bytes(file)
    (tmp_path / "pool.csv").write_text(
        "\n".join(["file,Large", "series,0", *(f"{n},{n % 2}" for n in range(40))])
    )
    command = (
        "simulate scans --labels pool.csv --budgets 0.5 --seeds 1 --encoder resnet18.a1_in1k --pixels 64"
    )
    variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": HF_HOME}
    done = subprocess.run(
        [BIN / "radloop", *command.split()], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert "41 images" in done.stderr
    assert "With all 31 labels: 1.000" in done.stdout
