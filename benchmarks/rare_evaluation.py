"""How far validation can be trusted at 2% prevalence, on simulated scores whose true AUC is known.

python -m benchmarks.rare_evaluation
"""

from collections import Counter

import numpy as np
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from radloop_worker.learning import evidence
from radloop_worker.learning.evaluation import Evaluator

PREVALENCE, THRESHOLD, RUNS = 0.02, 0.9, 400
rng = np.random.default_rng(0)


def cohort(size, *aucs, alike=0.8):
    """Labels, and a binormal score for each model. `alike` is the correlation between their errors."""
    labels, shared = (rng.random((size, 1)) < PREVALENCE).astype(np.int8), rng.normal(size=(size, 1))
    errors = [alike**0.5 * shared + (1 - alike) ** 0.5 * rng.normal(size=(size, 1)) for _ in aucs]
    return labels, *(
        (2**0.5 * norm.ppf(auc) * labels + error).astype(np.float32)
        for auc, error in zip(aucs, errors, strict=True)
    )


def estimates(reads):
    """A model with an AUC of 0.90, measured on a random draw from 20,000 images."""
    results = []
    for run in range(RUNS):
        labels, scores = cohort(20_000, 0.90)
        called = scores[:, 0] >= THRESHOLD
        truths = roc_auc_score(labels, scores), called[labels[:, 0] == 1].mean(), labels[called].mean()
        evaluator = Evaluator(labels[:reads], np.arange(reads), seed=run)
        [found] = evaluator.evaluate(scores[:reads], np.array([THRESHOLD])).findings
        if found.auc:
            pairs = zip((found.auc, found.sensitivity, found.ppv), truths, strict=True)
            results.append(
                [
                    (found.positives, each.value - truth, each.low <= truth <= each.high)
                    for each, truth in pairs
                ]
            )
    measures = np.array(results, float).transpose(1, 2, 0)
    cells = [
        f"{errors.mean():+.3f} ± {errors.std():.3f}, {covered.mean():.0%}" for _, errors, covered in measures
    ]
    print(f"| {reads:,} | {measures[0, 0].mean():.0f} |", " | ".join(cells), "|")


def decisions(reads, gain):
    """A new version whose true AUC differs from 0.85 by `gain`."""
    counts = Counter()
    for run in range(RUNS):
        labels, old, new = cohort(reads, 0.85, 0.85 + gain, alike=0.95)
        evaluator = Evaluator(labels, np.arange(reads), seed=run)
        comparison = evaluator.compare(new, old)
        [trend] = evidence.trends(new, old, evaluator)
        counts.update([comparison.outcome, *["paused"] * (trend.outcome == "plateau")])
    shares = (f"{counts[name] / RUNS:.1%}" for name in ("too_few_positives", "better", "worse", "paused"))
    print(f"| {reads} | {gain:+.2f} |", " | ".join(shares), "|")


if __name__ == "__main__":
    print("| Reads | Positives | AUC | Sensitivity | PPV |  (bias ± spread, coverage)")
    for reads in (400, 1500):
        estimates(reads)
    print("| Reads | True change | Too few positives | Better | Worse | Paused |")
    for reads in (400, 1500):
        for gain in (-0.05, 0, 0.02):
            decisions(reads, gain)
