import csv
import subprocess
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import pytest

from examples.replay_reads import replay
from tests.support.processes import BIN, environment
from tests.support.programs import sample_data


@pytest.mark.slow
def test_500_reads_teach_pneumonia(launch, deployment):
    data = sample_data("pneumonia")
    with ExitStack() as stack:
        outcome = replay(
            launch(stack).admin, data / "images", data / "labels.csv", reads=500, pace=0.4, seed=0
        )
    print(deployment, outcome)
    assert outcome["reads"] == 500
    assert outcome["scheduled_cycles"] >= 5
    assert outcome["macro_auc"] >= 0.87


@pytest.mark.slow
def test_nihs_own_files_go_in_and_the_same_labels_come_out(embedded_site, tmp_path):
    site, data = embedded_site, sample_data("nih")
    project = site.admin.create_project("nih", preset="nih-14", settings={"automatic_cycles": False})
    variables = environment(tmp_path, url=site.url, token=site.token)
    command = [BIN / "radloop", "import", "nih", data / "images", "--labels", data / "Data_Entry_2017.csv"]
    subprocess.run(command, env=variables, cwd=tmp_path, check=True)
    with (
        (tmp_path / f"radloop-import-{project.id}.csv").open() as mapped,
        (data / "labels.csv").open() as truth,
    ):
        image_of = {Path(row["file"]).name: row["image_id"] for row in csv.DictReader(mapped)}
        rows = list(csv.DictReader(truth))
    labels, splits = site.labels(project.id), defaultdict(set)
    for row in rows:
        label = labels[image_of[row["file"]]]
        splits[row["patient"]].add(label["split"])
        assert [label[name] for name in project.findings] == [
            str(int(name in row["findings"].split("|"))) for name in project.findings
        ]
    assert labels.keys() == set(image_of.values())
    assert {len(each) for each in splits.values()} == {1}
    boxes = site.admin.upload_boxes(project.id, data / "BBox_List_2017.csv")
    assert (boxes.imported, boxes.problems) == (
        len((data / "BBox_List_2017.csv").read_text().splitlines()) - 1,
        [],
    )
