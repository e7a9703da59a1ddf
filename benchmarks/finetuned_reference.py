"""DenseNet-121 fine-tuned on every label of a pool, beside the default head on the same split.

python -m benchmarks.finetuned_reference nih [--seed 0] [--preset cpu]
"""

import argparse
import time

import numpy as np

from benchmarks.fewer_labels import SETS, features, task
from radloop.imaging.radiograph.picture import decode_png
from radloop_worker.learning.backbone import PAPER_NETWORKS, Backbone, square
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.evaluation import Estimate, Evaluator
from radloop_worker.learning.finetune import PRESETS, FineTuning
from radloop_worker.learning.task_types import TASK_TYPES
from radloop_worker.simulation.study import run_study

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--preset", choices=PRESETS, default="cpu")
    options = parser.parse_args()
    (dataset, split), preset = task(options.set), PRESETS[options.preset]
    pool, test = split(np.random.default_rng(options.seed))
    images = np.stack([square(decode_png(preview), preset.pixels) for preview in dataset.previews])
    patients = np.unique(dataset.patients, return_inverse=True)[1]
    backbone, started = (
        Backbone(PAPER_NETWORKS["densenet121"], preset.pixels).to(choose_device()),
        time.monotonic(),
    )
    tuning = FineTuning(
        backbone,
        images[pool],
        dataset.labels[pool],
        patients[pool],
        task=TASK_TYPES[dataset.task],
        preset=preset,
        seed=options.seed,
    )
    for _ in tuning.run():
        pass
    print(f"{tuning.steps_checked} steps in {time.monotonic() - started:.0f} s; checks: {tuning.history}")
    aucs = Evaluator(dataset.labels[test], patients[test], seed=options.seed).aucs(
        tuning.logits(images[test]), least=1
    )
    print("fine-tuned DenseNet-121:", Estimate.of(np.mean(list(aucs.values()), 0)), flush=True)
    for paper in (False, True):
        frozen = run_study(
            dataset,
            features(SETS[options.set][0], paper, 224),
            split,
            paper=paper,
            strategies=[],
            budgets=[],
            seeds=[options.seed],
        )
        print("paper model:" if paper else "default model:", round(frozen["full_auc"], 3))
