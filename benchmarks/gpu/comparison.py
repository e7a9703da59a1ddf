"""radloop's training against the same steps as a plain loop runs them: in float32, one kernel after another."""

import gc
import time
from contextlib import contextmanager, nullcontext
from itertools import islice
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.samples import show

_UNTIMED_STEPS = 4


def textbook_gradient_penalty(critic, real, fake, mix):
    between = torch.lerp(real, fake, mix.view(-1, 1, 1, 1)).detach().requires_grad_()
    [slope] = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (slope.flatten(1).norm(dim=1) - 1).square().mean()


@contextmanager
def plain():
    def eager(device):
        return lambda function, *inputs: function(*(each.to(device) for each in inputs))

    with (
        patch("radloop_worker.learning.device.fast_dtype", lambda _: torch.float32),
        patch("radloop_worker.learning.training.GraphedStep", eager),
        patch("radloop_worker.learning.generators.cagan.losses.gradient_penalty", textbook_gradient_penalty),
    ):
        yield


def clock():
    """Once the device has caught up."""
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()


def fresh_memory():
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def peak_memory():
    return f"{torch.cuda.max_memory_allocated() / 2**30:.1f} GiB" if torch.cuda.is_available() else "-"


def step_seconds(training, steps):
    """In its costliest stage."""
    longest = max(training.stages, key=lambda stage: stage.steps * stage.cost * (stage.steps > 1))
    training.step = sum(stage.steps for stage in training.stages[: training.stages.index(longest)])
    run, untimed = training.run(), min(_UNTIMED_STEPS, longest.steps - 1)
    list(islice(run, untimed))
    began = clock()
    timed = len(list(islice(run, min(steps, longest.steps - untimed))))
    return (clock() - began) / timed


def compare(title, start, steps, quality=None):
    """`start` makes the training. `quality` runs a fresh one to its end, and scores it."""
    seconds = {}
    for name, way in (("plain", plain), ("radloop", nullcontext)):
        with way():
            fresh_memory()
            seconds[name] = step_seconds(training := start(), steps)
            cells = [f"{loss} {np.mean(curve):.3f}" for loss, curve in training.curves().items()]
            memory, training = peak_memory(), None
            if quality:
                fresh_memory()
                training, began = start(), clock()
                cells += [f"AUC {quality(training):.3f}", f"whole run {clock() - began:.1f} s"]
                training = None
        show(title, name, f"{1000 * seconds[name]:.1f} ms a step", memory, *cells)
    show(title, f"{seconds['plain'] / seconds['radloop']:.1f}x")
