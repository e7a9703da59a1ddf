"""The `rank` cycle: embed, refit the head, evaluate, rank the pool and fill the queue."""

from typing import Any
from uuid import UUID

from sqlalchemy.orm import Session

from radloop.platform.database.engine import after_commit
from radloop.rules.backup_holds import delete_unused
from radloop.rules.jobs.attempt import Attempt
from radloop.rules.labels.doubts import send_doubts
from radloop.rules.models.registry import list_versions
from radloop.rules.patients.splits import fix_labelled_splits
from radloop.rules.projects.shortcuts import shortcut_warnings
from radloop.rules.queue.batches import Pick, replace_queue
from radloop.rules.queue.evaluation_draws import record_chances, set_weights
from radloop.schemas.cycles import CycleResult
from radloop.schemas.models import Trend
from radloop.tables.models import ModelVersion
from radloop.tables.projects import Project
from radloop_worker.jobs import review
from radloop_worker.jobs.choice import is_provisional, wanted_encoder
from radloop_worker.jobs.embed import Embedder
from radloop_worker.jobs.model_files import save_model
from radloop_worker.jobs.promotion import Standings
from radloop_worker.jobs.ranking import rank, score_all, store_scores
from radloop_worker.jobs.serving import choose_ensemble, knows_every_finding
from radloop_worker.jobs.trial import try_synthetic
from radloop_worker.jobs.workspace import Snapshot, Workspace
from radloop_worker.learning.evaluation import Comparison
from radloop_worker.learning.evidence import likely_errors
from radloop_worker.learning.promotion import Leaders

_MOST_DOUBTS = 200


def run_rank(attempt: Attempt) -> None:
    _Cycle(attempt).run()


class _Cycle:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt, self.backend = attempt, attempt.backend
        with self.backend.database.read() as db:
            self.project = db.get_one(Project, attempt.job.project_id)
            self.versions = list_versions(db, self.project.id)
        self.size = attempt.job.params["batch_size"] or self.project.settings.batch_size
        self.serving = (
            self.versions[self.project.serving_version - 1] if self.project.serving_version else None
        )
        # `serving` is always a head that cycles refit. An ensemble may then serve in its stead.
        self.instead: ModelVersion | None = None
        if self.serving and self.serving.is_ensemble:
            heads = [model for model in self.versions if not model.is_ensemble and not model.lost]
            self.instead, self.serving = self.serving, heads[-1] if heads else None
        self._head_is_pinned = self.project.pinned and not self.instead
        # What is published at the end, in one transaction.
        self.stored: list[ModelVersion] = []
        self.changes: dict[str, Any] = {}
        self.picks: list[Pick] = []
        self.weights: dict[UUID, float] = {}

    def run(self) -> None:
        self.attempt.report(0, "Loading the encoder")
        encoder = wanted_encoder(self.attempt, self.project)
        embedded = waiting = 0
        if encoder:
            embedder = Embedder(self.attempt, self.project, encoder)
            embedder.embed_for(self.backend.settings.embed_seconds_per_cycle)
        with self.attempt.write() as (db, project):
            fix_labelled_splits(db, project.id)
            record_chances(db, project)
            seen_reads = project.unseen_reads
        if encoder:
            self.snapshot = Snapshot(self.attempt, self.project)
            wanted = self.snapshot.through(encoder)
            wanted.embedder = embedder
            head = self._learn(wanted)
            ensemble = self._with_ensemble(head)
            self._rank(wanted, head, ensemble)
            trends = self._review(head) if head else []
            with self.backend.database.read() as db:
                shortcuts = shortcut_warnings(db, self.project)
            self.changes["warnings"] = review.model_warnings(self.snapshot, self.versions, trends) + shortcuts
            embedded = self.snapshot.images_embedded
            waiting = max(
                each.embedder.waiting() for each in (wanted, self._of(ensemble) if ensemble else wanted)
            )
        with self.attempt.write() as (db, project):
            # Only changes from before the cycle began are seen: a later one may be to the settings that it has read.
            project.unseen_changes -= self.project.unseen_changes
            project.unseen_reads -= seen_reads
            if project.unseen_changes or project.unseen_reads:  # a plateau was judged without these
                self.changes.pop("paused_because", None)
            project.unseen_changes += bool(waiting)  # a backlog makes the next cycle due
            queued = self._publish(db, project)
            result: dict[str, Any] = {"embedded": embedded, "waiting": waiting, "queued": queued}
            result["serving_version"] = project.serving_version
            if self.stored:
                result |= {"model_version": self.stored[-1].version, "comparison": self.stored[-1].comparison}
            self.attempt.succeed(db, CycleResult.model_validate(result).model_dump(mode="json"))

    def _learn(self, wanted: Workspace) -> ModelVersion | None:
        """Returns the head that is to serve.

        A new encoder takes over in one step: once every image is embedded, and if it is not worse.
        """
        if self.serving and self.snapshot.scores_of(self.serving) is None:  # there is nothing to keep
            self.serving = None
            self._head_is_pinned = False
        current = self._of(self.serving) if self.serving else None
        self.standings = Standings(self.snapshot, self.versions)
        if self.snapshot.training.image_ids:
            provisional = current is None or is_provisional(current.encoder.description)
            if current is not wanted and (provisional or not wanted.embedder.waiting()):
                self._fit(wanted)
            if current and self.serving and self.serving.space == current.encoder.space:
                # If the new encoder has lost, this one must keep up with new images.
                if current is not wanted and not wanted.embedder.waiting():
                    current.embedder.embed_for(self.backend.settings.embed_seconds_per_cycle)
                self._fit(current)
        if leaders := self.standings.leaders:
            self.changes["best_versions"] = leaders.versions
            self._fall_back(leaders, wanted)
        return self.serving

    def _fall_back(self, leaders: Leaders, wanted: Workspace) -> None:
        """More validation reads may show that the version in service is clearly worse than an earlier one."""
        if self._head_is_pinned or (self.serving and self.standings.may_serve(self.serving)):
            return
        space = (self.serving or wanted.encoder).space  # only in that one is the whole pool embedded
        for version in (leaders.overall, *reversed(leaders.versions)):
            model = self.versions[version - 1]
            if model.space == space and self.standings.may_serve(model):
                self.serving = model
                return

    def _with_ensemble(self, head: ModelVersion | None) -> ModelVersion | None:
        """The latest one, stored as a version if it is new."""
        if self.instead and self.snapshot.scores_of(self.instead) is None:
            self.instead = None
        if not (fields := self.project.ensemble):
            return None
        latest = next((model for model in self.versions if model.space == fields["space"]), None)
        is_new = latest is None
        latest = latest or ModelVersion(project_id=self.project.id, version=len(self.versions) + 1, **fields)
        if self.snapshot.scores_of(latest) is None:
            return self.instead
        if is_new:
            latest.comparison = (
                self.snapshot.describe(self._compare(latest, head), head.version) if head else None
            )
            self.versions.append(latest)
            self.stored.append(latest)
        if not self.project.pinned:
            self.instead = choose_ensemble(
                head, latest, self.instead, self.snapshot.training.findings, self._compare
            )
        for model in {latest, self.instead or latest}:
            self._of(model).embedder.embed_for(self.backend.settings.embed_seconds_per_cycle)
        return latest

    def _rank(self, wanted: Workspace, head: ModelVersion | None, ensemble: ModelVersion | None) -> None:
        """The scores are those of the model that serves. An ensemble's disagreement picks, whether it serves or not."""
        self.attempt.report(0.85, "Ranking the pool")
        serves, picks = self.instead or head, head
        if ensemble and self.project.settings.strategy == "auto" and len(self._of(ensemble).embedded.pool):
            picks = ensemble if knows_every_finding(ensemble, self.snapshot.training.findings) else head
        scores = {model: score_all(self._of(model), model) for model in {serves, picks} if model}
        self.changes["scores_key"] = (
            store_scores(self._of(serves), serves, scores[serves]) if serves else None
        )
        if serves:
            self.changes["metrics"] = self.snapshot.metrics(*self._of(serves).score_version(serves))
        # More than the batch, since readers go on taking images while this is worked out.
        count, seed = self.size + 10, [self.project.seed, self.attempt.job.id]
        self.picks = (
            rank(self._of(picks), picks, scores[picks], count, seed)
            if picks
            else rank(wanted, None, None, count, seed)
        )

    def _review(self, head: ModelVersion) -> list[Trend]:
        workspace = self._of(head)
        self.changes["curve"] = review.learning_curve(workspace, self.versions)
        self.changes["oversampling"], self.weights = review.oversampling(workspace, head, self.versions)
        if any(not model.is_ensemble for model in self.stored):
            self.changes["gain"] = review.selection_gain(workspace)
        trends = review.trends(workspace, self.versions)
        self.changes["trends"] = [trend.model_dump() for trend in trends]
        self.changes["paused_because"] = review.why_pause(self.project, trends)
        return trends

    def _compare(self, model: ModelVersion, other: ModelVersion) -> Comparison:
        return self.snapshot.judge.compare(
            *(self._of(each).score_version(each)[0] for each in (model, other))
        )

    def _fit(self, workspace: Workspace) -> None:
        """Store a version, unless these labels already have one, and serve it unless it is clearly worse."""
        encoder, training = workspace.encoder, self.snapshot.training
        latest = next((model for model in reversed(self.versions) if model.space == encoder.space), None)
        if latest and latest.labels_digest == self.snapshot.digest and not self._needs_refit(latest):
            return
        examples, _ = workspace.examples, workspace.held_out
        self.attempt.report(0.75, f"Fitting the model to {len(examples):,} images")
        real_fit = workspace.fit()
        winner, trial = try_synthetic(workspace, real_fit)
        fit, synthetic = winner or real_fit, self.snapshot.synthetic.images if winner else None
        self.changes |= trial
        probabilities = workspace.score(fit.head)
        model = ModelVersion(
            project_id=self.project.id,
            version=len(self.versions) + 1,
            cycle_id=self.attempt.job.id,
            encoder=encoder.description,
            space=encoder.space,
            findings=training.findings,
            seed=self.project.seed,
            training_labels=len(examples),
            synthetic_labels=len(synthetic.image_ids) if synthetic else 0,
            remove_drawings=self.project.settings.remove_drawings,
            labels_digest=self.snapshot.digest,
            metrics=self.snapshot.metrics(probabilities, fit.head.thresholds),
            comparison=self.standings.compare(probabilities),
        )
        model.sha256 = save_model(self.backend.objects, model, fit.head, training, synthetic)
        self.versions.append(model)
        self.stored.append(model)
        doubts = likely_errors(real_fit, training.labels)[:_MOST_DOUBTS]
        self.changes["doubts"] = [
            [str(training.image_ids[image]), training.findings[j]] for image, j in doubts
        ]
        self.changes["training_labels"] = len(examples)
        if not model.lost:
            self.standings.admit(model)
            if not self._head_is_pinned:
                self.serving = model

    def _needs_refit(self, model: ModelVersion) -> bool:
        """Its file is gone; or it did not lose, yet another serves, as after a pin or a change of encoder."""
        overtaken = not model.lost and model is not self.serving and not self._head_is_pinned
        return overtaken or self.snapshot.scores_of(model) is None

    def _publish(self, db: Session, project: Project) -> int:
        db.add_all(self.stored)
        serving = self.instead or self.serving
        version = serving.version if serving else None
        if not project.pinned:
            project.serving_version = version
        elif project.serving_version != version:  # someone chose another while this cycle ran
            self.changes.pop("metrics", None)
            self.changes.pop("scores_key", None)  # the sweep takes the file
        if (old := project.scores_key) and "scores_key" in self.changes:
            after_commit(db, lambda: delete_unused(self.backend, [old]))
        for column, value in self.changes.items():
            setattr(project, column, value)
        set_weights(db, project, self.weights)
        send_doubts(db, project, by=None)
        return replace_queue(db, project, self.size, self.picks, self.attempt.job.id)

    def _of(self, model: ModelVersion) -> Workspace:
        return self.snapshot.workspace_of(model)
