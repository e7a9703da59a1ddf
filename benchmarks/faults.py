"""Many faults in a seeded random order, on real Postgres, Redis and MinIO.

python -m benchmarks.faults [--faults 100] [--seed 0]
"""

import argparse
import random
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.samples import show
from tests.support.faults import FAULTS, Trial

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    faults = [FAULTS[number % len(FAULTS)] for number in range(options.faults)]
    random.Random(options.seed).shuffle(faults)
    with ExitStack() as stack:
        trial = Trial(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())), options.seed)
        try:
            trial.run(faults)
        finally:
            show(
                "Fault", "Times", "Seconds until uploads, reads and cycles had all gone on: median", "Longest"
            )
            for fault, seconds in trial.recovery.items():
                show(fault, len(seconds), median(seconds), max(seconds))
        [(jobs,)] = trial.sql("SELECT count(*) FROM jobs")
        show(f"{len(trial.images):,} images, {len(trial.reads):,} reads, {jobs:,} jobs")
        for what, count in trial.outcome().items():
            show(what, count)
