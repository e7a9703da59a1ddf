"""Step 3: choose the version that serves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from radloop.tables.models import ModelVersion
from radloop_worker.jobs.rank.fit import Fitted, successor
from radloop_worker.jobs.workspace import Snapshot, Workspace
from radloop_worker.learning.evaluation import Comparison
from radloop_worker.learning.promotion import Leaders


@dataclass(frozen=True)
class Promoted:
    head: ModelVersion | None
    # The head, or a 3D ensemble in its place.
    serving: ModelVersion | None
    latest_ensemble: ModelVersion | None
    # Every version in order, and those of them that this cycle made.
    versions: list[ModelVersion]
    new_versions: list[ModelVersion]
    leaders: Leaders | None


def promote(wanted: Workspace, fitted: Fitted) -> Promoted:
    snapshot = wanted.snapshot
    leaders = fitted.leaderboard.leaders
    head = successor(fitted) or fitted.incumbents.head
    if leaders and not fitted.incumbents.head_is_pinned:
        head = _best_head(wanted, fitted, head, leaders)

    serving_ensemble = fitted.incumbents.ensemble
    latest = _latest_ensemble(snapshot, fitted.versions, head)
    if latest:
        if not snapshot.project.learning.pinned:
            findings = snapshot.training.findings
            serving_ensemble = choose_ensemble(head, latest, serving_ensemble, findings, snapshot.compare)
        for model in {latest, serving_ensemble or latest}:
            snapshot.workspace_of(model).embedder.embed_for_a_while()
    new_ensembles = [latest] if latest and latest not in fitted.versions else []
    return Promoted(
        head=head,
        serving=serving_ensemble or head,
        latest_ensemble=latest or serving_ensemble,
        versions=fitted.versions + new_ensembles,
        new_versions=[each.model for each in fitted.candidates] + new_ensembles,
        leaders=leaders,
    )


def _best_head(
    wanted: Workspace, fitted: Fitted, head: ModelVersion | None, leaders: Leaders
) -> ModelVersion | None:
    """More validation reads may show that `head` is clearly worse than an earlier one, which then serves again."""
    if head and fitted.leaderboard.may_serve(head):
        return head
    space = (head or wanted.encoder).space  # only in that one is the whole pool embedded
    for version in (leaders.overall, *reversed(leaders.versions)):
        model = fitted.versions[version - 1]
        if model.space == space and fitted.leaderboard.may_serve(model):
            return model
    return head


def _latest_ensemble(
    snapshot: Snapshot, versions: list[ModelVersion], head: ModelVersion | None
) -> ModelVersion | None:
    """As a new version, if it has none yet. None if there is none that can be run."""
    if not (fields := snapshot.project.learning.ensemble):
        return None
    stored = next((model for model in versions if model.space == fields["space"]), None)
    model = stored or ModelVersion(project_id=snapshot.project.id, version=len(versions) + 1, **fields)
    if snapshot.scores_of(model) is None:
        return None
    if not stored:
        model.comparison = snapshot.describe(snapshot.compare(model, head), head.version) if head else None
    return model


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
