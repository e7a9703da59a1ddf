import json
import os
import subprocess

import pytest
from huggingface_hub.constants import HF_HOME

from radloop.errors import Invalid
from radloop.labels.inference import infer_findings
from tests.service.test_cycles import film
from tests.support.processes import BIN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("file,findings\na,normal\nb,Viral\nc,viral", (["normal", "Viral"], True)),
        ("title\nfile;findings\na;No Finding\nb;Mass", (["Mass"], False)),
        ("file,findings\na,normal\nb,Mass|Effusion", (["Effusion", "Mass"], False)),
        ("Path,Patient ID,Age,hint,No Finding,Mass\na,1,60,1,1,\nb,0,1,0,,-1.0", (["Mass"], False)),
    ],
)
def test_the_findings_are_taken_from_the_table(text, expected):
    assert infer_findings(text.encode()) == expected


def test_a_table_without_findings():
    with pytest.raises(Invalid, match="names no finding"):
        infer_findings(b"file,patient\na,1")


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
