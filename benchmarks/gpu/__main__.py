"""Checks and times a bundle's paths on this machine's device, and trains its generator.

    python -m benchmarks.gpu BUNDLE OUTPUT_FOLDER [--minutes 9]

It needs radloop_worker.learning and no network. `python -m benchmarks.gpu.bundle` packs the bundles.
On a CPU, give `--preset smoke`.
"""

import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks.gpu import classifiers, generators
from benchmarks.gpu.bundle import unpack
from benchmarks.samples import show
from radloop_worker.learning.device import choose_device, fast_dtype

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("bundle", type=Path)
parser.add_argument("output", type=Path)
parser.add_argument("--preset", default="gpu", choices=["smoke", "cpu", "gpu", "paper"])
parser.add_argument("--steps", type=int, default=20, help="to time; 0 only trains a generator")
parser.add_argument("--minutes", type=float, default=0, help="to train the generator for")
parser.add_argument(
    "--checkpoint", type=Path, help="where a slice goes on from; default: in the output folder"
)
options, device = parser.parse_args(), choose_device()
options.output.mkdir(exist_ok=True)
task = options.bundle.stem
options.checkpoint = options.checkpoint or options.output / f"{task}-{options.preset}-checkpoint.safetensors"
show(torch.cuda.get_device_name() if device.type == "cuda" else device, torch.__version__, fast_dtype(device))
with tempfile.TemporaryDirectory() as folder:
    unpack(options.bundle, Path(folder))
    if task == "classifiers":
        classifiers.embedding(options.preset, device)
        classifiers.fine_tuning(options.preset, device, options.steps)
        classifiers.ensemble(options.preset, device, options.steps)
    elif task == "projected-gan":
        generators.projected(device, options)
    else:
        generators.cagan(task.removeprefix("cagan-"), device, options)
