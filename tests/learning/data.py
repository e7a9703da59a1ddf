"""Vectors with known structure."""

import numpy as np

from radloop_worker.learning.fit import Examples
from radloop_worker.learning.task_types import MULTILABEL


def examples(size=400, findings=3, prevalence=0.3, signal=1.0, task=MULTILABEL, films=1, seed=0):
    """Each finding shifts its own direction. `films` images share each patient, and nearly coincide."""
    rng = np.random.default_rng(seed)
    if task.exclusive:
        labels = np.eye(findings, dtype=np.int8)[rng.integers(findings, size=size)]
    else:
        labels = (rng.random((size, findings)) < prevalence).astype(np.int8)
    vectors = rng.normal(size=(size, 32)) + 2.5 * signal * (labels - labels.mean(0)) @ np.eye(findings, 32)
    vectors = vectors.repeat(films, 0) + rng.normal(0, 0.05, (size * films, 32))
    patients = np.arange(size).repeat(films)
    return Examples(
        (vectors / 6).astype(np.float16),
        labels.repeat(films, 0),
        patients,
        np.ones(size * films, bool),
        task,
    )
