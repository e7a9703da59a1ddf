"""What engineers do with model versions: compare them, choose one, report on it, take it away."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.audit.log import record
from radloop.backend import Backend
from radloop.errors import Conflict
from radloop.jobs.schemas import JobKind
from radloop.jobs.waiting import ask_worker, temporary_object
from radloop.models.orm import Report
from radloop.models.registry import get_version, named_metrics
from radloop.models.schemas import FinalReport, Outcome, VersionComparison
from radloop.patients.splits import fix_labelled_splits
from radloop.projects.lock import lock_project
from radloop.projects.orm import Project
from radloop.users.orm import User


def serving_version(project: Project) -> int:
    if project.serving_version is None:
        raise Conflict(
            "The project has no model yet. It gets one from the first cycle after some images are read."
        )
    return project.serving_version


def compare_versions(
    backend: Backend, project: Project, version: int, against: int | None
) -> VersionComparison:
    """On today's validation images; against the version in service, unless another is named."""
    against = against or serving_version(project)
    with backend.database.read() as db:
        for each in (version, against):
            get_version(db, project.id, each)
    answer = ask_worker(backend, project.id, JobKind.COMPARISON, version=version, against=against)
    metrics = {side: named_metrics(project, answer[side]) for side in ("metrics", "other_metrics")}
    return VersionComparison.model_validate(answer | metrics | {"version": version, "against": against})


def pin_version(backend: Backend, project: Project, version: int | None, *, by: User) -> None:
    """Serve this version until further notice; with None, let cycles choose again."""
    if version not in (None, project.serving_version):
        comparison = compare_versions(backend, project, version or 0, None)
        if comparison.outcome is Outcome.WORSE and (gap := comparison.difference):
            raise Conflict(
                f"Version {version} is clearly worse on validation than version {comparison.against} "
                f"({gap.value:+.3f} AUC, 95% interval {gap.low:+.3f} to {gap.high:+.3f}), so it cannot replace it."
            )
    with backend.database.write() as db:
        locked = lock_project(db, project.id)
        if version and locked.serving_version != project.serving_version:
            raise Conflict("A cycle put another version in service meanwhile. Try again.")
        locked.pinned, locked.serving_version = version is not None, version or locked.serving_version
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
        record(db, by, "report.create", project_id=project.id, subject=version)
    answer = ask_worker(backend, project.id, JobKind.FINAL_REPORT, version=version)
    with backend.database.write() as db:
        db.add(Report(project_id=project.id, version=version, user=by.name, figures=answer))
        return _reports(db, project)[-1]


def list_final_reports(db: Session, project: Project, *, by: User) -> list[FinalReport]:
    if reports := _reports(db, project):
        record(db, by, "report.view", project_id=project.id)
    return reports


def _reports(db: Session, project: Project) -> list[FinalReport]:
    return [
        FinalReport(
            number=number,
            version=report.version,
            user=report.user,
            created_at=report.created_at,
            metrics=named_metrics(project, report.figures["metrics"]),
            by_view={view: named_metrics(project, each) for view, each in report.figures["by_view"].items()},
        )
        for number, report in enumerate(
            db.scalars(select(Report).where(Report.project_id == project.id).order_by(Report.id)), 1
        )
    ]
