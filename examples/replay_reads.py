"""Drive the whole loop over REST, with a label table standing in for the radiologist.

    python examples/replay_reads.py IMAGES LABELS.csv

LABELS.csv has the columns file, patient and findings. A quarter of the patients are kept out of the
import. The queue is answered from the table (simulated reads), the scheduler starts every cycle, and
the patients who were kept out go to `predict` at the end. Needs scikit-learn, and an admin's token.
"""

import argparse
import csv
import random
import secrets
import time
from pathlib import Path

from sklearn.metrics import roc_auc_score

from radloop_client import Client


def replay(
    admin: Client, images: Path, labels: Path, *, reads: int, pace: float, seed: int
) -> dict[str, float]:
    with labels.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    present = {row["file"]: set(row["findings"].split("|")) - {"No Finding"} for row in rows}
    findings = sorted(set().union(*present.values()))
    patients = sorted({row["patient"] for row in rows})
    kept_out = set(random.Random(seed).sample(patients, len(patients) // 4))
    pool = [row for row in rows if row["patient"] not in kept_out]
    unseen = [row["file"] for row in rows if row["patient"] in kept_out]

    suffix = secrets.token_hex(3)
    task = "multiclass" if all(len(each) == 1 for each in present.values()) else "multilabel"
    project = admin.create_project(f"replay-{suffix}", task=task, findings=findings)
    file_of = {}
    for start in range(0, len(pool), 100):
        batch = pool[start : start + 100]
        results = admin.upload_images(
            project.id, [images / row["file"] for row in batch], [row["patient"] for row in batch]
        )
        file_of |= {result.image_id: result.file for result in results if result.status == "accepted"}
    print(f"Imported {len(file_of)} images; {len(unseen)} are kept out.")

    reader_name = admin.create_user(f"simulated-reader-{suffix}", "reader").name
    admin.add_member(project.id, reader_name)
    with Client(admin.url, admin.create_token(reader_name).token) as reader:
        for _ in range(reads):
            if (given := reader.next_task(project.id)) is None:
                break
            time.sleep(pace)
            truth = present[file_of[given.image_id]]
            reader.submit_read(
                given.task_id, {name: "present" if name in truth else "absent" for name in findings}
            )

    # Let a cycle that began after the last read finish; the scheduler may take two minutes to start it.
    trained_on = admin.status(project.id).labelled_by_split.get("train", 0)
    while not any(model.training_labels == trained_on for model in admin.models(project.id)):
        if failed := [cycle.error for cycle in admin.cycles(project.id, limit=1) if cycle.error]:
            raise SystemExit(failed[0])
        time.sleep(1)

    predictions = []
    for start in range(0, len(unseen), 100):
        predictions += admin.predict(project.id, [images / name for name in unseen[start : start + 100]])
    aucs = [
        roc_auc_score(
            [name in present[p.file] for p in predictions], [p.probabilities[name] for p in predictions]
        )
        for name in findings
        if any(name in present[file] for file in unseen)
    ]
    return {
        "reads": admin.status(project.id).reads,
        "training_labels": trained_on,
        "scheduled_cycles": sum(
            c.state == "succeeded" and c.trigger != "request" for c in admin.cycles(project.id)
        ),
        "model_versions": len(admin.models(project.id)),
        "macro_auc": round(sum(aucs) / len(aucs), 3),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("images", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--reads", type=int, default=500)
    parser.add_argument("--pace", type=float, default=0.4, help="seconds that each read takes")
    parser.add_argument("--seed", type=int, default=0, help="chooses the patients to keep out")
    with Client() as client:
        print(replay(client, **vars(parser.parse_args())))
