"""The class-aware GAN paper's side experiments, with the generator and the labels that a replay ended on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from radloop.rules.synthetic.agreement import agreement
from radloop.schemas.labels import answers_of
from radloop_worker.learning.arrays import Ids
from radloop_worker.learning.evaluation import Evaluator
from radloop_worker.learning.fit import Examples, Population
from radloop_worker.learning.generators.cagan.round import classes, samples
from radloop_worker.learning.head import Head
from radloop_worker.learning.replay import Fitter
from radloop_worker.learning.synthetic_trial import with_extra
from radloop_worker.simulation.dataset import Dataset
from radloop_worker.simulation.generation import Rounds, loader

_GROWTH = (0, 0.25, 0.5, 0.75, 1)


def run_experiments(
    rounds: Rounds, read: Ids, test: Examples, test_images: Dataset, fit: Fitter, reader: Head
) -> dict[str, Any] | None:
    """`reader` stands in for the radiologists. None if nothing that was generated passed the screen."""
    real = rounds.pool[read]
    population = Population.of(rounds.pool, read)

    def fitted(examples: Examples) -> Head:
        return fit(examples, population, rounds.seed).head

    head = fitted(real)
    if not rounds.goals or not len(synthetic := rounds.generate(read, head, rounds.maker, keep_all=True)):
        return None
    count = rounds.plan.preset.measured * classes(rounds.goals)
    load = loader(test_images, np.arange(len(test)))
    transfers = samples(
        rounds.maker, load, test.labels, count, rounds.rng, task=test.task, goals=rounds.goals
    )
    synthetic_test = rounds.as_examples(transfers, test)
    tests = {"real": test, "synthetic": synthetic_test, "mixed": test.followed_by(synthetic_test)}
    heads = {"real": head, "synthetic": fitted(synthetic), "mixed": fitted(with_extra(real, synthetic))}
    orders = {"informative": np.arange(len(synthetic)), "random": rounds.rng.permutation(len(synthetic))}
    sizes = [round(share * len(synthetic)) for share in _GROWTH]
    findings = test_images.findings
    calls = reader.calls(reader.predict(synthetic.vectors).probabilities).astype(int)
    agreed = agreement(
        [
            (answers_of(findings, a), answers_of(findings, b))
            for a, b in zip(synthetic.labels.tolist(), calls.tolist(), strict=True)
        ]
    )
    return {
        "trained_on": {name: {on: _auc(each, tests[on]) for on in tests} for name, each in heads.items()},
        "growth": {"added": sizes}
        | {
            name: [_auc(fitted(with_extra(real, synthetic[order[:size]])), test) for size in sizes]
            for name, order in orders.items()
        },
        "model_read_agreement": {"full": agreed.full / agreed.read, "partial": agreed.partial / agreed.read},
    }


def mean_of_reports(reports: Sequence[Any]) -> Any:
    if isinstance(reports[0], dict):
        return {name: mean_of_reports([each[name] for each in reports]) for name in reports[0]}
    return np.mean(reports, 0).tolist()


def _auc(head: Head, test: Examples) -> float:
    scores = head.probabilities(torch.tensor(test.vectors).float()).numpy()
    aucs = Evaluator(test.labels, test.patients, seed=0, resamples=0).aucs(scores, least=1)
    return float(np.mean(list(aucs.values()) or 0.5))
