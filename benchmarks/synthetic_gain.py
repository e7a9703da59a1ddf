"""What CAGAN's images do to AUC, against augmentation and duplication, through the code of `radloop simulate`.

    python -m benchmarks.synthetic_gain OUTPUT_FOLDER --set few --seeds 0 1 2

Each seed is kept in a file of its own, so that several can run at once. The table is over all that are there.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks.samples import film, rows, show
from radloop.imaging.radiograph.picture import encode_png
from radloop_worker.learning.backbone import DINOV2, Backbone
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.generators.cagan.presets import PRESETS
from radloop_worker.simulation.dataset import Dataset
from radloop_worker.simulation.features import batched, cached_features
from radloop_worker.simulation.generation import ARMS, Plan
from radloop_worker.simulation.study import mean_interval, run_study

# The strategy, the labels at each of two rounds, and the share of the pool that is ill, if it is thinned.
SETS = {"few": ("auto", [30, 58], None), "rare": ("random", [170, 330], 0.03)}
TEST = 500


def pneumonia(pool):
    table = pool + rows("pneumonia", "test")[:TEST]
    outlined = {row["file"]: row for row in rows("lung-masks", "training")}
    table = [*outlined.values(), *(row for row in table if row["file"] not in outlined)]
    return Dataset(
        findings=["pneumonia"],
        task="multilabel",
        previews=[
            encode_png(film("lung-masks" if row["file"] in outlined else "pneumonia", row)) for row in table
        ],
        labels=np.array([[row["findings"] != "normal"] for row in table], np.int8),
        patients=np.array([row["patient"] for row in table]),
        hints=np.zeros(len(table), np.float32),
        masks=[
            encode_png(film("lung-masks", row, "masks")) if row["file"] in outlined else None for row in table
        ],
    )


def run(name, seed):
    strategy, labels, share_ill = SETS[name]
    training, backbone = rows("pneumonia", "training"), Backbone(DINOV2, 224).to(choose_device())
    dataset = pneumonia(
        training[:800]
        + [row for row in training[800:] if row["findings"] == "normal"][:200] * bool(share_ill)
    )
    pool, test = np.split(np.arange(len(dataset)), [len(dataset) - TEST])
    if share_ill:
        ill = dataset.labels[pool, 0] == 1
        kept = np.random.default_rng(seed).permutation(pool[ill])[
            : round((~ill).sum() * share_ill / (1 - share_ill))
        ]
        pool = np.concatenate([pool[~ill], kept])
    return run_study(
        dataset,
        cached_features(backbone, dataset.previews, averaged=False, advance=lambda _: None),
        lambda rng: (rng.permutation(pool), test),
        paper=False,
        strategies=[strategy],
        budgets=[count / len(pool) for count in labels],
        seeds=[seed],
        plan=Plan(PRESETS["cpu"], True, 10**6, False, batched(backbone, averaged=False), backbone.device),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--set", choices=SETS, default="few")
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    options.output.mkdir(exist_ok=True)
    for seed in options.seeds:
        (options.output / f"{options.set}-{seed}.json").write_text(json.dumps(run(options.set, seed)))
    results = [
        json.loads(path.read_text())["curves"] for path in options.output.glob(f"{options.set}-*.json")
    ]
    real, counts, _ = SETS[options.set]
    aucs = {
        arm: np.array([[point["auc"] for point in each[arm]] for each in results]) for arm in (real, *ARMS)
    }
    show(f"{len(results)} seeds", *(f"{count} labels" for count in counts))
    for arm, values in aucs.items():
        show(arm, *map(float, values.mean(0)))
    for arm in (real, *ARMS[1:]) if len(results) > 1 else ():
        gains = [mean_interval(column) for column in (aucs["cagan"] - aucs[arm]).T]
        show(
            f"cagan less {arm}",
            *(f"{gain.value:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})" for gain in gains),
        )
