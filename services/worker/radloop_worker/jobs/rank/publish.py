"""Step 6: store the cycle's versions, figures and queue, in one transaction."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.platform.database.engine import after_commit
from radloop.rules.backup_holds import delete_unused
from radloop.rules.jobs.attempt import Attempt
from radloop.rules.labels.doubts import send_doubts
from radloop.rules.queue.batches import replace_queue
from radloop.schemas.cycles import CycleResult
from radloop.tables.learning import LearningState
from radloop.tables.projects import Project
from radloop_worker.jobs.rank.embed import Embedded
from radloop_worker.jobs.rank.fit import Candidate, Fitted
from radloop_worker.jobs.rank.promote import Promoted
from radloop_worker.jobs.rank.review import Review
from radloop_worker.jobs.rank.select import Selection


@dataclass(frozen=True)
class Outcome:
    fitted: Fitted
    promoted: Promoted
    selection: Selection
    review: Review


def publish(attempt: Attempt, embedded: Embedded, outcome: Outcome | None, batch_size: int) -> None:
    """`outcome` is None while the project has no training image."""
    with attempt.write() as (db, project):
        project.unseen_changes -= embedded.seen_changes
        project.unseen_reads -= embedded.seen_reads
        if outcome:
            db.add_all(outcome.promoted.new_versions)
            for candidate in outcome.fitted.candidates:
                _note_candidate(project.learning, candidate)
            _serve(attempt.backend, db, project.learning, outcome)
            _note_review(project, outcome.review)
        send_doubts(db, project, by=None)
        picks = outcome.selection.picks if outcome else []
        queued = replace_queue(db, project, batch_size, picks, attempt.job.id)
        attempt.succeed(db, _result(project.learning, outcome, queued).model_dump(mode="json"))


def _note_candidate(learning: LearningState, candidate: Candidate) -> None:
    report = candidate.trial.report
    learning.training_labels = candidate.model.training_labels
    learning.doubts = candidate.doubts
    learning.synthetic_trial = report.model_dump(mode="json") if report else None
    learning.synthetic_unhelpful = candidate.trial.is_wasting_reads


def _serve(backend: Backend, db: Session, learning: LearningState, outcome: Outcome) -> None:
    promoted = outcome.promoted
    if promoted.leaders:
        learning.best_versions = promoted.leaders.versions
    version = promoted.serving.version if promoted.serving else None
    if learning.pinned and learning.serving_version != version:
        return  # Someone chose another while this cycle ran. The sweep takes the unused scores.
    if old_scores := learning.scores_key:
        after_commit(db, lambda: delete_unused(backend, [old_scores]))
    learning.serving_version = version
    learning.scores_key = outcome.selection.scores_key
    if outcome.selection.metrics:
        learning.metrics = outcome.selection.metrics


def _note_review(project: Project, review: Review) -> None:
    learning = project.learning
    learning.warnings = review.warnings
    if progress := review.progress:
        learning.curve = progress.curve
        learning.trends = [trend.model_dump() for trend in progress.trends]
        learning.gain = progress.gain or learning.gain
        if not (project.unseen_changes or project.unseen_reads):  # else a plateau was judged without these
            learning.paused_because = progress.pause_because
    if review.images_waiting:  # a backlog makes the next cycle due
        project.unseen_changes += 1


def _result(learning: LearningState, outcome: Outcome | None, queued: int) -> CycleResult:
    newest = outcome.promoted.new_versions[-1] if outcome and outcome.promoted.new_versions else None
    return CycleResult.model_validate(
        {
            "embedded": outcome.review.images_embedded if outcome else 0,
            "waiting": outcome.review.images_waiting if outcome else 0,
            "queued": queued,
            "serving_version": learning.serving_version,
            "model_version": newest and newest.version,
            "comparison": newest and newest.comparison,
        }
    )
