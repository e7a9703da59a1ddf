from radloop.rules.jobs.attempt import Attempt
from radloop.rules.models.registry import list_versions
from radloop.tables.projects import Project
from radloop_worker.jobs.rank.embed import embed
from radloop_worker.jobs.rank.fit import fit
from radloop_worker.jobs.rank.promote import promote
from radloop_worker.jobs.rank.publish import Outcome, publish
from radloop_worker.jobs.rank.review import review
from radloop_worker.jobs.rank.select import select


def run_rank(attempt: Attempt) -> None:
    with attempt.backend.database.read() as db:
        project = db.get_one(Project, attempt.job.project_id)
        versions = list_versions(db, project.id)
    batch_size = attempt.job.params["batch_size"] or project.settings.batch_size

    embedded = embed(attempt, project)
    outcome = None
    if workspace := embedded.workspace:
        fitted = fit(workspace, versions)
        promoted = promote(workspace, fitted)
        selection = select(workspace, promoted, batch_size)
        outcome = Outcome(fitted, promoted, selection, review(workspace, fitted, promoted))
    publish(attempt, embedded, outcome, batch_size)
