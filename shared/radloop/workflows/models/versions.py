"""What engineers do with model versions: compare them, choose one, report on it, take it away."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Conflict
from radloop.rules.audit import record
from radloop.rules.jobs.waiting import ask_worker, temporary_object
from radloop.rules.models.registry import get_version, named_metrics
from radloop.rules.patients.splits import fix_labelled_splits
from radloop.rules.projects.lock import lock_project
from radloop.schemas.jobs import JobKind
from radloop.schemas.models import Comparison, FinalReport, Outcome, Pin, VersionComparison
from radloop.tables.models import Report
from radloop.tables.projects import Project
from radloop.tables.users import User


def serving_version(project: Project) -> int:
    if project.learning.serving_version is None:
        raise Conflict(
            "The project has no model yet. It gets one from the first cycle after some images are read."
        )
    return project.learning.serving_version


def compare_versions(
    backend: Backend, project: Project, version: int, against: int | None
) -> VersionComparison:
    """On today's validation images; against the version in service, unless another is named."""
    against = against or serving_version(project)
    with backend.database.read() as db:
        for each in (version, against):
            get_version(db, project.id, each)
    answer = ask_worker(backend, project.id, JobKind.COMPARISON, version=version, against=against)
    metrics = {
        side: named_metrics(project.names_by_key, answer[side]) for side in ("metrics", "other_metrics")
    }
    return VersionComparison.model_validate(answer | metrics | {"version": version, "against": against})


def pin_version(backend: Backend, project: Project, pin: Pin, *, by: User) -> None:
    """Serve this version until further notice; with None, let cycles choose again."""
    version = pin.version
    metrics = None
    if version and version != project.learning.serving_version:
        with backend.database.read() as db:
            get_version(db, project.id, version)
        answer = ask_worker(backend, project.id, JobKind.PROMOTION, version=version)
        if (
            answer["comparison"]
            and (comparison := Comparison.model_validate(answer["comparison"])).outcome is Outcome.WORSE
        ):
            raise Conflict(f"Version {version} is {comparison.why_worse}, so it cannot serve.")
        metrics = answer["metrics"]
    with backend.database.write() as db:
        locked = lock_project(db, project.id)
        pinned = locked.learning.serving_version if locked.learning.pinned else None
        if version == pinned:
            return
        if pin.based_on not in (None, pinned or 0):
            raise Conflict("Someone else has chosen what serves meanwhile. Look again.")
        if version and locked.learning.serving_version != project.learning.serving_version:
            raise Conflict("A cycle put another version in service meanwhile. Try again.")
        locked.learning.pinned = version is not None
        if metrics:  # the figures and the scores on show must be those of the version that serves
            locked.learning.serving_version = version
            locked.learning.metrics = metrics
            locked.learning.scores_key = None
        locked.note_change()
        record(db, by, "model.pin" if version else "model.unpin", project_id=project.id, subject=version)


def export_onnx(backend: Backend, project: Project, version: int) -> bytes:
    with temporary_object(backend) as key:
        ask_worker(backend, project.id, JobKind.ONNX_EXPORT, version=version, object=key)
        return backend.objects.get(key)


def make_final_report(backend: Backend, project: Project, *, by: User) -> FinalReport:
    """Each look at the test split is kept and numbered, since choosing among several spoils it."""
    version = serving_version(project)
    with backend.database.write() as db:
        lock_project(db, project.id)
        fix_labelled_splits(db, project.id)
    figures = ask_worker(backend, project.id, JobKind.FINAL_REPORT, version=version)
    if figures["metrics"]["macro_auc"] is None:
        raise Conflict(
            f"The test split has {figures['metrics']['images']:,} labelled images, too few with and without any "
            "finding to score it. No report was made, so the first one is still to come."
        )
    with backend.database.write() as db:
        figures["names"] = lock_project(db, project.id).names_by_key  # so that no renaming changes the report
        last = db.scalar(
            select(Report).where(Report.project_id == project.id).order_by(Report.id.desc()).limit(1)
        )
        if last and (last.version, last.figures) == (version, figures):  # as after a second click
            record(db, by, "report.view", project_id=project.id)
        else:
            db.add(Report(project_id=project.id, version=version, user=by.name, figures=figures))
            record(db, by, "report.create", project_id=project.id, subject=version)
        return _reports(db, project)[-1]


def list_final_reports(db: Session, project: Project, *, by: User) -> list[FinalReport]:
    if reports := _reports(db, project):
        record(db, by, "report.view", project_id=project.id)
    return reports


def _reports(db: Session, project: Project) -> list[FinalReport]:
    reports = db.scalars(select(Report).where(Report.project_id == project.id).order_by(Report.id))
    return [_describe(project, report, number) for number, report in enumerate(reports, 1)]


def _describe(project: Project, report: Report, number: int) -> FinalReport:
    names = report.figures.get("names", project.names_by_key)
    return FinalReport(
        number=number,
        version=report.version,
        user=report.user,
        created_at=report.created_at,
        metrics=named_metrics(names, report.figures["metrics"]),
        by_view={view: named_metrics(names, each) for view, each in report.figures["by_view"].items()},
    )
