"""Every strategy against random, on the public sets in RADLOOP_SAMPLE_DATA, through the code of `radloop simulate`.

    python -m benchmarks.fewer_labels OUTPUT_FOLDER [--sets nih rare] [--first-seed 100]

Settings were chosen on seeds from 100 up. The docs report seeds 0 to 9.
"""

import argparse
import json
import os
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from radloop_worker.learning import paper_model
from radloop_worker.learning.backbone import DINOV2, Backbone
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.strategies import STRATEGIES
from radloop_worker.simulation.dataset import load_dataset
from radloop_worker.simulation.features import cached_features
from radloop_worker.simulation.plot import draw_curves
from radloop_worker.simulation.study import run_study, split_by_patient

# The source, and the one finding that is thinned to 3% of the pool.
SETS = {
    "nih": ("nih", None),
    "pneumonia": ("pneumonia", None),
    "rare": ("pneumonia", "ill"),
    "rare pneumothorax": ("nih", "Pneumothorax"),
    "rare cardiomegaly": ("nih", "Cardiomegaly"),
}
BUDGETS = [0.05, 0.1, 0.17, 0.35]


@cache
def source(name):
    folder = Path(os.environ["RADLOOP_SAMPLE_DATA"]) / name
    return load_dataset(folder / "images", folder / "labels.csv", print)


@cache
def features(name, paper, pixels):
    backbone = Backbone(paper_model.NETWORK if paper else DINOV2, pixels).to(choose_device())
    return cached_features(backbone, source(name).previews, averaged=paper, advance=lambda _: None)


def task(name):
    dataset, finding = source(SETS[name][0]), SETS[name][1]
    if finding is None:
        return dataset, partial(split_by_patient, dataset)
    column = dataset.labels[:, [dataset.findings.index("normal" if finding == "ill" else finding)]]
    dataset = replace(
        dataset, findings=[finding], task="multilabel", labels=1 - column if finding == "ill" else column
    )

    def thinned(rng):
        pool, test = split_by_patient(dataset, rng)
        positive = dataset.labels[pool, 0] == 1
        kept = pool[positive][: round((~positive).sum() * 3 / 97)]
        return rng.permutation(np.concatenate([pool[~positive], kept])), test

    return dataset, thinned


def plot(results, path):
    figure = Figure(figsize=(12, 7), layout="constrained")
    panels = figure.subplots(2, 3).ravel()
    for axes, name in zip(panels, SETS, strict=False):
        default, paper = results[f"{name}, default"], results[f"{name}, paper"]
        curves = {strategy: default["curves"][strategy] for strategy in ("auto", "random")}
        draw_curves(axes, curves | {"paper model, random": paper["curves"]["random"]})
        axes.axhline(paper["full_auc"], color="grey", linestyle=":", label="paper model, every label")
        axes.set_title(f"{name} (pool of {default['pool']:,})")
    panels[-1].axis("off")
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--models", nargs="+", choices=["default", "paper"], default=["default", "paper"])
    parser.add_argument(
        "--strategies", nargs="+", choices=STRATEGIES, help="default: all, and three for the paper model"
    )
    parser.add_argument("--budgets", nargs="+", type=float, default=BUDGETS)
    parser.add_argument("--pixels", type=int, default=224)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    options.output.mkdir(exist_ok=True)
    for name in options.sets:
        for model in options.models:
            dataset, split = task(name)
            paper = model == "paper"
            result = run_study(
                dataset,
                features(SETS[name][0], paper, options.pixels),
                split,
                paper=paper,
                strategies=options.strategies
                or (["random", "entropy", "eq8"] if paper else list(STRATEGIES)),
                budgets=options.budgets,
                seeds=range(options.first_seed, options.first_seed + options.seeds),
            )
            (options.output / f"{name}, {model}.json").write_text(json.dumps(result, indent=1))
            print(f"{name}, {model}: pool {result['pool']}, every label {result['full_auc']:.3f}")
            for strategy, points in result["curves"].items():
                cells = [
                    f"{p['auc']:.3f}"
                    + (f" ({p['gain']:+.3f} ±{p['gain_high'] - p['gain']:.3f})" if "gain" in p else "")
                    for p in points
                ]
                print(
                    f"  {strategy:11}",
                    *cells,
                    "found",
                    *(f"{p['positives_found']:.2f}" for p in points),
                    flush=True,
                )
                for figure in ("sensitivity", "specificity", "calibration_error"):
                    print(f"    {figure:17}", *(f"{p[figure]:.3f}" for p in points), flush=True)
    results = {path.stem: json.loads(path.read_text()) for path in options.output.glob("*.json")}
    if len(results) == 2 * len(SETS):
        plot(results, options.output / "curves.png")
