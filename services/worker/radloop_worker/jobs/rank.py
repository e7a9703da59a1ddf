"""The `rank` cycle: embed, refit the head, evaluate, rank the pool and fill the queue."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any
from uuid import UUID

from sqlalchemy.orm import Session

from radloop.cycles.schemas import CycleResult
from radloop.database.engine import after_commit
from radloop.errors import Conflict
from radloop.jobs.attempt import Attempt
from radloop.labels.doubts import send_doubts
from radloop.models.orm import ModelVersion
from radloop.models.registry import list_versions
from radloop.models.schemas import Outcome
from radloop.objects.holds import delete_unused
from radloop.patients.splits import fix_labelled_splits
from radloop.projects.orm import Project
from radloop.projects.shortcuts import shortcut_warnings
from radloop.queue.batches import Pick, replace_queue
from radloop.queue.evaluation_draws import record_chances, set_weights
from radloop_worker.jobs import review
from radloop_worker.jobs.choice import is_provisional, wanted_encoder
from radloop_worker.jobs.embed import Embedder
from radloop_worker.jobs.encoding import StoredEncoder, open_encoder
from radloop_worker.jobs.model_files import save_model
from radloop_worker.jobs.ranking import rank, score_all, store_scores
from radloop_worker.jobs.serving import choose_ensemble, knows_every_finding
from radloop_worker.jobs.trial import try_synthetic
from radloop_worker.jobs.workspace import Snapshot, Workspace
from radloop_worker.learning.evaluation import Comparison
from radloop_worker.learning.evidence import likely_errors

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
        self.workspaces: dict[str, Workspace] = {}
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
            wanted = self._workspace(encoder)
            wanted.embedder = embedder
            head = self._learn(wanted)
            ensemble = self._with_ensemble(head)
            self._rank(wanted, head, ensemble)
            if head:
                self._review(head)
            with self.backend.database.read() as db:
                self.changes["shortcuts"] = shortcut_warnings(db, self.project)
            embedded = sum(each.embedder.embedded for each in self.workspaces.values())
            waiting = max(
                each.embedder.waiting() for each in (wanted, self._of(ensemble) if ensemble else wanted)
            )
        with self.attempt.write() as (db, project):
            # Only changes from before the cycle began are seen: a later one may be to the settings that it has read.
            project.unseen_changes -= self.project.unseen_changes
            project.unseen_changes += bool(waiting)  # a backlog makes the next cycle due
            project.unseen_reads -= seen_reads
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
        current = None
        if self.serving:
            with suppress(Conflict):  # its weights are gone, so there is nothing to keep
                current = self._workspace(open_encoder(self.backend, self.serving.encoder))
        if self.snapshot.training.image_ids:
            provisional = current is None or is_provisional(current.encoder.description)
            if current is not wanted and (provisional or not wanted.embedder.waiting()):
                self._fit(wanted)
            if current and self.serving and self.serving.space == current.encoder.space:
                # If the new encoder has lost, this one must keep up with new images.
                if current is not wanted and not wanted.embedder.waiting():
                    current.embedder.embed_for(self.backend.settings.embed_seconds_per_cycle)
                self._fit(current)
        return self.serving if self.serving and self.serving.space in self.workspaces else None

    def _with_ensemble(self, head: ModelVersion | None) -> ModelVersion | None:
        """The latest one, stored as a version if it is new."""
        if not (fields := self.project.ensemble):
            return None
        latest = next((model for model in self.versions if model.space == fields["space"]), None)
        if latest is None:
            latest = ModelVersion(project_id=self.project.id, version=len(self.versions) + 1, **fields)
            latest.comparison = asdict(self._compare(latest, head)) if head else None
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

    def _review(self, head: ModelVersion) -> None:
        workspace = self._of(head)
        self.changes["curve"] = review.learning_curve(workspace, self.versions)
        self.changes["oversampling"], self.weights = review.oversampling(workspace, head, self.versions)
        if any(not model.is_ensemble for model in self.stored):
            self.changes["gain"] = review.selection_gain(workspace)
            if self.project.settings.stop_on_plateau:
                self.changes["paused_because"] = review.plateau(workspace, self.versions)

    def _compare(self, model: ModelVersion, other: ModelVersion) -> Comparison:
        return self.snapshot.judge.compare(
            *(self._of(each).score_version(each)[0] for each in (model, other))
        )

    def _fit(self, workspace: Workspace) -> None:
        """Store a version, unless these labels already have one, and serve it unless it is clearly worse."""
        encoder, training = workspace.encoder, self.snapshot.training
        latest = next((model for model in reversed(self.versions) if model.space == encoder.space), None)
        if latest and latest.labels_digest == self.snapshot.digest and not self._overtaken(latest):
            return
        examples, _ = workspace.examples, workspace.held_out
        self.attempt.report(0.75, f"Fitting the model to {len(examples):,} images")
        real_fit = workspace.fit()
        winner, trial = try_synthetic(workspace, real_fit)
        fit, synthetic = winner or real_fit, self.snapshot.synthetic.images if winner else None
        self.changes |= trial
        probabilities, comparison = workspace.score(fit.head), None
        if self.serving and (theirs := self.workspaces.get(self.serving.space)):
            comparison = asdict(
                self.snapshot.judge.compare(probabilities, theirs.score_version(self.serving)[0])
            )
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
            comparison=comparison,
        )
        model.sha256 = save_model(self.backend.objects, model, fit.head, training, synthetic)
        self.versions.append(model)
        self.stored.append(model)
        doubts = likely_errors(real_fit, training.labels)[:_MOST_DOUBTS]
        self.changes["doubts"] = [
            [str(training.image_ids[image]), training.findings[j]] for image, j in doubts
        ]
        self.changes["training_labels"] = len(examples)
        if not self._head_is_pinned and (comparison is None or comparison["outcome"] != Outcome.WORSE):
            self.serving = model

    def _overtaken(self, model: ModelVersion) -> bool:
        """It did not lose, yet another version serves, as after a pin or a change of encoder. It needs a new trial."""
        return not model.lost and model is not self.serving and not self._head_is_pinned

    def _publish(self, db: Session, project: Project) -> int:
        db.add_all(self.stored)
        if not project.pinned:  # someone may have chosen a version while this cycle ran
            serving = self.instead or self.serving
            project.serving_version = serving.version if serving else None
        if (old := project.scores_key) and "scores_key" in self.changes:
            after_commit(db, lambda: delete_unused(self.backend, [old]))
        for column, value in self.changes.items():
            setattr(project, column, value)
        set_weights(db, project, self.weights)
        send_doubts(db, project, by=None)
        return replace_queue(db, project, self.size, self.picks, self.attempt.job.id)

    def _of(self, model: ModelVersion) -> Workspace:
        return self.workspaces.get(model.space) or self._workspace(open_encoder(self.backend, model.encoder))

    def _workspace(self, encoder: StoredEncoder) -> Workspace:
        return self.workspaces.setdefault(encoder.space, Workspace(self.snapshot, encoder))
