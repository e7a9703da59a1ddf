"""Run by `radloop simulate`, which passes its options as JSON: the command itself never imports torch."""

import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from radloop.errors import Invalid, RadloopError
from radloop.imaging.ct.preparation import Prepared
from radloop.platform.settings import Settings
from radloop.schemas.projects import DEFAULT_ENCODER
from radloop_worker.learning import paper_model
from radloop_worker.learning.arrays import PRESENT, Ids
from radloop_worker.learning.backbone import Backbone, default_pixels
from radloop_worker.learning.device import choose_device, default_preset
from radloop_worker.learning.errors import LearningError
from radloop_worker.learning.generators.cagan.presets import PRESETS
from radloop_worker.learning.strategies import STRATEGIES
from radloop_worker.learning.volumes.framing import field_of
from radloop_worker.simulation.dataset import Dataset, load_dataset
from radloop_worker.simulation.features import batched, cached_features
from radloop_worker.simulation.generation import Plan
from radloop_worker.simulation.plot import save_plot
from radloop_worker.simulation.study import Splitter, run_study, split_by_patient

_messages = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


class Options(BaseModel):
    images: Path
    labels: Path
    test: Path | None
    test_labels: Path | None
    model: str
    encoder: str | None
    pixels: int | None
    strategies: list[str]
    budgets: list[float]
    seeds: int
    json_file: Path | None
    plot: Path | None
    recipe: str
    preset: str | None
    masks: Path | None
    reads_per_round: int
    experiments: bool


def simulate(options: Options) -> dict[str, Any]:
    if unknown := set(options.strategies) - STRATEGIES.keys():
        raise Invalid(f"There is no strategy {unknown.pop()!r}. There are: {', '.join(STRATEGIES)}.")
    dataset, split = _load(options)
    counts = zip(dataset.findings, (dataset.labels == PRESENT).sum(0), strict=True)
    _messages.print(
        f"{len(dataset):,} images. Present: {', '.join(f'{name} {count:,}' for name, count in counts)}"
    )
    device = choose_device(Settings().device)
    paper = options.model == "paper"
    name = options.encoder or (paper_model.NETWORK if paper else DEFAULT_ENCODER)
    pixels = options.pixels or (paper_model.PIXELS if paper else default_pixels(device))
    backbone = Backbone(Path(name) if Path(name).is_dir() else name, pixels).to(device)
    plan = None
    field = None
    if dataset.volumes:
        if options.recipe == "cagan":
            raise Invalid("The class-aware GAN draws radiographs, and these are volumes.")
        field = field_of(Prepared.from_bytes(each).values.shape for each in dataset.previews)
    if options.recipe == "cagan":
        preset = options.preset or default_preset(device)
        embed = batched(backbone, averaged=paper)
        plan = Plan(
            PRESETS[preset], preset != "smoke", options.reads_per_round, options.experiments, embed, device
        )
    with Progress(console=_messages) as progress:
        bar = progress.add_task("Embedding", total=len(dataset))
        features = cached_features(
            backbone, dataset.previews, averaged=paper, advance=partial(progress.advance, bar), field=field
        )
        curves = len(options.strategies) + len(plan.arms if plan else ())
        bar = progress.add_task("Replaying", total=options.seeds * curves * len(set(options.budgets)))
        return run_study(
            dataset,
            features,
            split,
            paper=paper,
            strategies=options.strategies,
            budgets=options.budgets,
            seeds=range(options.seeds),
            plan=plan,
            advance=partial(progress.advance, bar),
        )


def _load(options: Options) -> tuple[Dataset, Splitter]:
    pool = load_dataset(options.images, options.labels, _messages.print, masks=options.masks)
    if not options.test or not options.test_labels:
        return pool, partial(split_by_patient, pool)
    test = load_dataset(options.test, options.test_labels, _messages.print, like=pool)
    if test.volumes != pool.volumes:
        raise Invalid("One of the two sets has volumes, and the other radiographs.")
    previews = set(pool.previews)
    apart = ~np.isin(test.patients, pool.patients) & [preview not in previews for preview in test.previews]
    if not apart.any():
        raise Invalid("Every test image shares its patient id or its pixels with the pool.")
    if not apart.all():
        _messages.print(
            f"{(~apart).sum():,} test images are left out: their patient, or the image itself, is in the pool."
        )
    test = test.subset(np.flatnonzero(apart))
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(pool, name), getattr(test, name)])
        for name in ("labels", "patients", "hints")
    }

    def split(rng: np.random.Generator) -> tuple[Ids, Ids]:
        return rng.permutation(len(pool)), len(pool) + np.arange(len(test))

    return replace(
        pool, previews=pool.previews + test.previews, masks=pool.masks + test.masks, **arrays
    ), split


def _show(result: dict[str, Any]) -> None:
    table = Table("Strategy", "Labels", "Macro AUC (95%)", "Gain", "Positives", box=None, pad_edge=False)
    for name, points in result["curves"].items():
        for p in points:
            gain = f"{p['gain']:+.3f} ± {p['gain_high'] - p['gain']:.3f}" if "gain" in p else ""
            auc = f"{p['auc']:.3f} ({p['auc_low']:.3f}-{p['auc_high']:.3f})"
            table.add_row(
                name, f"{p['labels']:,} ({100 * p['share']:g}%)", auc, gain, f"{p['positives_found']:.0%}"
            )
    Console().print(table, f"With all {result['pool']:,} labels: {result['full_auc']:.3f}", highlight=False)
    if "cagan" in result["curves"]:
        first = next(iter(result["curves"]))
        Console().print(
            f"A strategy's gain is over random. That of added images is over {first} without them."
        )
    if experiments := result.get("experiments"):
        _show_experiments(experiments)


def _show_experiments(experiments: dict[str, Any]) -> None:
    sets = experiments["trained_on"]
    growth = experiments["growth"]
    crossed = Table("Trained on", *(f"Tested on {name}" for name in sets), box=None, pad_edge=False)
    for name, aucs in sets.items():
        crossed.add_row(name, *(f"{auc:.3f}" for auc in aucs.values()))
    grown = Table("Synthetic added", *(f"{count:.0f}" for count in growth["added"]), box=None, pad_edge=False)
    for order in ("informative", "random"):
        grown.add_row(order, *(f"{auc:.3f}" for auc in growth[order]))
    agreed = experiments["model_read_agreement"]
    reading = (
        f"A model fitted to every label in the pool agrees with the intended label fully in {agreed['full']:.0%} "
        f"and at least partly in {agreed['partial']:.0%}."
    )
    Console().print("", crossed, "", grown, "", reading, highlight=False)


if __name__ == "__main__":
    try:
        options = Options.model_validate_json(sys.argv[1])
        result = simulate(options)
        _show(result)
        if options.json_file:
            options.json_file.write_text(json.dumps(result, indent=1))
        if options.plot:
            save_plot(result, options.plot)
    except (RadloopError, LearningError, OSError) as error:
        sys.exit(f"radloop: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
