"""The `rank` cycle: embed, refit the head, evaluate, rank the pool and fill the queue."""

from contextlib import suppress

import numpy as np

from radloop.cycles.schemas import CycleResult
from radloop.database.engine import after_commit
from radloop.embeddings.shards import by_shard, load_vectors
from radloop.errors import Conflict
from radloop.jobs.attempt import Attempt
from radloop.models.orm import ModelVersion
from radloop.models.registry import list_versions
from radloop.models.schemas import Outcome
from radloop.models.scores import UNCERTAINTY, save_scores
from radloop.patients.schemas import Split
from radloop.patients.splits import fix_labelled_splits
from radloop.projects.orm import Project
from radloop.queue.batches import Pick, replace_queue
from radloop.queue.schemas import PickReason
from radloop_worker.jobs.datasets import labelled_images, pool_images, scored_images
from radloop_worker.jobs.embed import Embedder
from radloop_worker.jobs.encoding import encoder_of, warm_encoder
from radloop_worker.jobs.model_files import load_head, save_model
from radloop_worker.jobs.validation import Validation
from radloop_worker.learning.encoder import Encoder, EncoderSpec
from radloop_worker.learning.fit import fit_head
from radloop_worker.learning.head import Scores
from radloop_worker.learning.selection import select_images

_BACKGROUND_IMAGES = 1000


def run_rank(attempt: Attempt) -> None:
    _Cycle(attempt).run()


class _Cycle:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt, self.backend = attempt, attempt.backend
        with self.backend.database.read() as db:
            self.project = db.get_one(Project, attempt.job.project_id)
            self.versions = list_versions(db, self.project.id)
        self.serving = next((m for m in self.versions if m.version == self.project.serving_version), None)
        self.stored: list[ModelVersion] = []
        self.embedders: dict[str, Embedder] = {}
        self.validations: dict[str, Validation] = {}

    def run(self) -> None:
        settings = self.project.settings
        self.attempt.report(0, "Loading the encoder")
        wanted = self._embedder(
            warm_encoder(self.backend, EncoderSpec(settings.encoder, settings.encoder_pixels))
        )
        wanted.embed_for(self.backend.settings.embed_seconds_per_cycle)

        with self.attempt.write() as (db, project):
            fix_labelled_splits(db, project.id)
            # Changes from before the cycle began: one made since may be to the settings that it has read.
            seen_changes, seen_reads = self.project.unseen_changes, project.unseen_reads
        with self.backend.database.read() as db:
            self.training = labelled_images(db, self.project, Split.TRAIN)
            self.validating = labelled_images(db, self.project, Split.VALIDATION)
        if self.training.image_ids:
            self._refit(wanted)

        size = self.attempt.job.params["batch_size"] or settings.batch_size
        picks, curve, metrics, scores_key = [], [], None, None
        if self.serving and self.serving.space in self.embedders:
            self.attempt.report(0.9, "Ranking the pool")
            picks = self._rank(self.serving, size)
            curve = self._validation(self.serving.space).curve(self.versions)
            metrics = self._validation(self.serving.space).version_metrics(self.serving)
            scores_key = self._save_scores(self.serving)
        waiting = wanted.waiting()

        with self.attempt.write() as (db, project):
            db.add_all(self.stored)
            project.serving_version = self.serving.version if self.serving else None
            if old := project.scores_key:
                after_commit(db, lambda: self.backend.objects.delete(old))
            project.curve, project.metrics, project.scores_key = curve, metrics, scores_key
            project.unseen_changes += bool(waiting) - seen_changes  # a backlog makes the next cycle due
            project.unseen_reads -= seen_reads
            newest = self.stored[-1] if self.stored else None
            result = CycleResult.model_validate(
                {
                    "embedded": sum(embedder.embedded for embedder in self.embedders.values()),
                    "waiting": waiting,
                    "model_version": newest and newest.version,
                    "comparison": newest and newest.comparison,
                    "serving_version": project.serving_version,
                    "queued": replace_queue(db, project, size, picks, self.attempt.job.id),
                }
            )
            self.attempt.succeed(db, result.model_dump(mode="json"))

    def _refit(self, wanted: Embedder) -> None:
        """A new encoder takes over in one step: once every image is embedded, and if it is not worse."""
        current = None
        if self.serving:
            with suppress(Conflict):  # its weights are gone, so there is nothing to keep
                current = self._embedder(encoder_of(self.backend, self.serving))
        if current is not wanted and (current is None or not wanted.waiting()):
            self._fit(wanted)
        if current and self.serving and self.serving.space == current.encoder.space:
            self._fit(current)

    def _fit(self, embedder: Embedder) -> None:
        """Store a version, unless these labels already have one, and serve it unless it is clearly worse."""
        encoder, seed = embedder.encoder, self.project.seed
        latest = next((model for model in reversed(self.versions) if model.space == encoder.space), None)
        if latest and latest.labels_digest == self.training.digest and not self._overtaken(latest):
            return
        vectors = embedder.vectors(self.training.image_ids)
        validation = self._validation(encoder.space)
        self.attempt.report(0.75, f"Fitting the model to {len(vectors):,} images")
        with self.backend.database.read() as db:
            places = pool_images(db, self.project, encoder.space, _BACKGROUND_IMAGES).places
        background = load_vectors(self.backend.objects, encoder.space, places, encoder.width)
        head = fit_head(
            vectors,
            self.training.labels,
            self.training.patients,
            background=background,
            multiclass=self.project.multiclass,
            seed=seed,
        )
        probabilities, comparison = validation.score(head), None
        if self.serving and self.serving.space in self.embedders:
            comparison = validation.compare(
                probabilities, self._validation(self.serving.space).score_version(self.serving)
            )
        model = ModelVersion(
            project_id=self.project.id,
            version=len(self.versions) + 1,
            cycle_id=self.attempt.job.id,
            encoder=encoder.description,
            space=encoder.space,
            findings=[finding.key for finding in self.project.findings],
            seed=seed,
            training_labels=len(vectors),
            labels_digest=self.training.digest,
            metrics=validation.metrics(probabilities, head.thresholds),
            comparison=comparison,
        )
        model.sha256 = save_model(self.backend.objects, model, head, self.training)
        self.versions.append(model)
        self.stored.append(model)
        if comparison is None or comparison["outcome"] != Outcome.WORSE:
            self.serving = model

    def _overtaken(self, model: ModelVersion) -> bool:
        """It once served, and another encoder's version has replaced it: switching back needs a new one."""
        lost = model.comparison is not None and model.comparison["outcome"] == Outcome.WORSE
        return not lost and model is not self.serving

    def _save_scores(self, model: ModelVersion) -> str:
        head = load_head(self.backend.objects, model.sha256)
        with self.backend.database.read() as db:
            images = scored_images(db, self.project, model.space)
        scores = Scores.empty(len(images.places), len(model.findings))
        for indices, vectors in by_shard(self.backend.objects, model.space, images.places):
            scores[indices] = head.predict(vectors)
        columns = dict(zip(model.findings, scores.probabilities.T, strict=True))
        return save_scores(
            self.backend.objects, images.image_ids, columns | {UNCERTAINTY: scores.informativeness.mean(1)}
        )

    def _rank(self, model: ModelVersion, size: int) -> list[Pick]:
        head = load_head(self.backend.objects, model.sha256)
        with self.backend.database.read() as db:
            pool = pool_images(db, self.project, model.space)
        scores = Scores.empty(len(pool.places), len(model.findings))
        for indices, vectors in by_shard(self.backend.objects, model.space, pool.places):
            scores[indices] = head.predict(vectors)
        rng = np.random.default_rng([self.project.seed, self.attempt.job.id])
        # Twice the batch, since readers go on taking images while this is worked out.
        chosen, informed = select_images(scores, head.trust, pool.patients, 2 * size, rng)
        return [
            Pick(
                pool.image_ids[index],
                PickReason.INFORMATIVE if by_model else PickReason.RANDOM,
                scores=scores.uncertainty_of(index),
            )
            for index, by_model in zip(chosen, informed, strict=True)
        ]

    def _embedder(self, encoder: Encoder) -> Embedder:
        return self.embedders.setdefault(encoder.space, Embedder(self.attempt, self.project, encoder))

    def _validation(self, space: str) -> Validation:
        if space not in self.validations:
            self.validations[space] = Validation(self.embedders[space], self.validating)
        return self.validations[space]
