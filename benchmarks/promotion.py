"""How often a refit on more labels is kept from serving, and what that costs, on `nih` with its 14 findings.

    python -m benchmarks.promotion [--first-seed 100] [--seeds 3]

The reads are simulated. Of the patients outside the pool, half are validation and half score the result.
"""

import argparse

import numpy as np
import torch

from benchmarks.fewer_labels import features, task
from radloop_worker.learning.evaluation import Evaluator
from radloop_worker.learning.fit import Examples, fit_head
from radloop_worker.learning.projection import SAMPLE, Projection
from radloop_worker.learning.promotion import compare_with_leaders, find_leaders
from radloop_worker.learning.replay import replay
from radloop_worker.learning.task_types import MULTILABEL


def run(seed):
    dataset, split = task("nih")
    cells = features("nih", False, 224)
    rows, others = split(np.random.default_rng(seed))
    patients = np.unique(dataset.patients, return_inverse=True)[1]
    vectors = Projection.fit(cells[rows[:SAMPLE]]).project(cells)
    pool = Examples(vectors, dataset.labels, patients, np.ones(len(vectors), bool), MULTILABEL)[rows]
    validation, test = (others[patients[others] % 2 == side] for side in (0, 1))
    evaluator, examiner = (
        Evaluator(dataset.labels[each], patients[each], seed=seed) for each in (validation, test)
    )

    served, test_aucs, held_back = {}, [], 0
    stages = replay(
        pool, dataset.hints[rows], "auto", range(50, 1501, 50), fit=fit_head, step=lambda _: 50, seed=seed
    )
    for version, stage in enumerate(stages):
        scores, tested = (
            stage.head.probabilities(torch.tensor(vectors[each]).float()).numpy()
            for each in (validation, test)
        )
        if (
            served
            and compare_with_leaders(evaluator, scores, find_leaders(evaluator, served), served).outcome
            == "worse"
        ):
            held_back += 1
        else:
            served[version] = scores
        test_aucs.append(examiner.macro_auc(tested).value)
    print(
        f"seed {seed}: {held_back} of {len(test_aucs)} refits held back; "
        f"test AUC {test_aucs[max(served)]:.3f} in service, {test_aucs[-1]:.3f} newest",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        run(seed)
