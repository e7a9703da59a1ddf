"""Both generators: timed, and then trained in a slice that the next run takes up."""

import math
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import cv2
import numpy as np
from safetensors.torch import load_file, save_file

from benchmarks import cagan_transfer, projected_gan
from benchmarks.gpu.comparison import compare, fresh_memory, peak_memory
from benchmarks.samples import show
from radloop_worker.learning.checkpoints import add_prefix, strip_prefix
from radloop_worker.learning.generators import quality
from radloop_worker.learning.generators.cagan import presets as cagan_presets
from radloop_worker.learning.generators.cagan.round import samples
from radloop_worker.learning.generators.projected import presets as projected_presets
from radloop_worker.learning.generators.projected.training import ProjectedTraining
from radloop_worker.learning.generators.sheets import COLUMNS, sample_sheet
from radloop_worker.learning.task_types import MULTILABEL


def train(training, minutes, checkpoint):
    fresh_memory()
    if checkpoint.exists():
        training.restore(load_file(checkpoint))
    spent, last = Counter(), time.monotonic()
    for stage in training.run():
        spent[stage.name] += -last + (last := time.monotonic())
        if spent.total() > 60 * minutes:
            break
    save_file(training.state(), checkpoint)
    show(
        f"step {training.step:,} of {training.steps:,}",
        f"{training.progress:.0%} of the work",
        peak_memory(),
        *(f"{stage}: {seconds:.0f} s" for stage, seconds in spent.items()),
    )
    for loss, curve in training.curves().items():
        show(loss, *curve[:: math.ceil(len(curve) / 10)], curve[-1])


def cagan(name, device, options):
    start = partial(cagan_transfer.training_on, name, cagan_presets.PRESETS[options.preset], device)
    if options.steps:
        compare("CAGAN", start, options.steps)
    if options.minutes:
        train(training := start(), options.minutes, options.checkpoint)
        weights = strip_prefix("model", add_prefix("model", training.model.state_dict()))
        halved = {key: each.half() if each.dim() > 1 else each for key, each in weights.items()}
        save_file(halved, options.output / f"cagan-{name}.safetensors")
        images, labels, rng = training.films.images, training.films.labels, np.random.default_rng(0)
        made = samples(training.model, images.__getitem__, labels, COLUMNS, rng, task=MULTILABEL)
        sheet = [("real", [images[each.source] for each in made]), ("changed", [each.image for each in made])]
        cv2.imwrite(str(options.output / f"cagan-{name}.png"), sample_sheet(sheet))


def projected(device, options):
    preset = replace(projected_presets.PRESETS[options.preset], worse_by=math.inf)
    real = projected_gan.bacterial("training", preset.pixels, projected_gan.REAL)
    reference = list(projected_gan.bacterial("development", preset.pixels, projected_gan.MEASURED))
    # DINOv2 does not fit in the bundle. It chooses nothing, and its distance is not reported here.
    with patch.object(quality, "DINOV2", quality.INCEPTION):
        fid_metrics = quality.FidMetrics(reference, preset.pixels, device)
    start = partial(ProjectedTraining, real, fid_metrics, preset, device, seed=0)
    if options.steps:
        compare("ProjectedGAN", start, options.steps)
    if options.minutes:
        train(training := start(), options.minutes, options.checkpoint)
        for cycle in training.notes["cycles"]:
            for arm in ("grown", "control"):
                fids = [f"{check['fid']:.0f}" for check in cycle[arm]]
                show(f"cycle {cycle['cycle']}", f"{cycle['training_images']} images", f"FID, {arm}", *fids)
        if "best_cycle" not in training.notes:  # none has been chosen yet
            training.model.generator.load_state_dict(training.gans["grown"].average.state_dict())
        made = projected_gan.fresh_images(training.model, real)
        np.savez_compressed(options.output / "projected-gan.npz", **made)
