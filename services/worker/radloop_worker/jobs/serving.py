"""Whether a 3D ensemble serves in place of the slice model."""

from collections.abc import Callable, Sequence

from radloop.tables.models import ModelVersion
from radloop_worker.learning.evaluation import Comparison


def knows_every_finding(model: ModelVersion, findings: Sequence[str]) -> bool:
    return set(findings) <= set(model.findings)


def choose_ensemble(
    head: ModelVersion | None,
    latest: ModelVersion,
    serving: ModelVersion | None,
    findings: Sequence[str],
    compare: Callable[[ModelVersion, ModelVersion], Comparison],
) -> ModelVersion | None:
    """The higher validation AUC serves, since retraining need not have helped. None if that is the head's.

    One that lacks a finding stays only while it is clearly better on the others.
    """
    best = head
    for ensemble in dict.fromkeys(each for each in (latest, serving) if each):
        comparison = compare(ensemble, best) if best else None
        ahead = knows_every_finding(ensemble, findings) and (comparison is None or comparison.is_ahead)
        if ahead or (ensemble is serving and (comparison is None or comparison.outcome == "better")):
            best = ensemble
    return None if best is head else best
