import time
from statistics import median

import numpy as np


def seconds(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def in_turns(rounds=3, **contenders):
    """Each one's median. They take turns, so that a machine whose speed drifts favours none."""
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            times[name].append(seconds(work))
    return {name: median(each) for name, each in times.items()}


def spread(times):
    return (
        f"median {1000 * np.median(times):,.0f} ms, 95th percentile {1000 * np.percentile(times, 95):,.0f} ms"
    )
