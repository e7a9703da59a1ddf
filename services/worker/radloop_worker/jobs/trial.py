"""Trying a project's synthetic images against real-only and duplicated-real, whenever a model is fitted."""

from typing import Any

import numpy as np

from radloop.schemas.synthetic import SyntheticTrial
from radloop_worker.jobs.workspace import Workspace
from radloop_worker.learning.fit import Examples, Fit
from radloop_worker.learning.synthetic_trial import run_trial


def try_synthetic(workspace: Workspace, real_fit: Fit) -> tuple[Fit | None, dict[str, Any]]:
    """The fit with synthetic images if it won, and what the project is to note."""
    snapshot, real = workspace.snapshot, workspace.examples
    synthetic, images = snapshot.synthetic, snapshot.synthetic.images
    if not images.image_ids:
        return None, {"synthetic_trial": None, "synthetic_unhelpful": False}
    unseen = np.zeros(len(images.image_ids), np.bool_)
    extra = Examples(
        workspace.embedder.vectors(images.image_ids), images.labels, images.patients, unseen, real.multiclass
    )
    trial = run_trial(
        real,
        real_fit,
        extra,
        workspace.population,
        workspace.held_out,
        snapshot.judge,
        workspace.project.seed,
    )
    outcome = SyntheticTrial(
        read=synthetic.read,
        unread=len(extra) - synthetic.read,
        against_real=snapshot.describe(trial.against_real),
        against_duplicates=snapshot.describe(trial.against_duplicates),
        won=trial.won,
    )
    changes = {
        "synthetic_trial": outcome.model_dump(mode="json"),
        "synthetic_unhelpful": trial.is_wasting(synthetic.spent),
    }
    return trial.fit if trial.won else None, changes
