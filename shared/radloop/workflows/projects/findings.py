"""Adding, renaming and retiring findings. No read changes: older ones simply lack a new finding."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.errors import Conflict, NotFound
from radloop.platform.database.engine import chunks
from radloop.rules.audit import record
from radloop.rules.labels.derive import refresh_labels, refresh_partial
from radloop.rules.queue.batches import drop_answered_tasks
from radloop.schemas.projects import FindingChange, fold_finding
from radloop.tables.labels import Label, Read
from radloop.tables.projects import Finding, Project
from radloop.tables.users import User


def add_finding(db: Session, project: Project, name: str, *, by: User) -> Finding:
    _check_unused(project, name)
    labelled = db.scalar(select(Read.id).where(Read.project_id == project.id).limit(1))
    finding = Finding(name=name, retired=False, added_after_labels=labelled is not None)
    project.all_findings.append(finding)
    project.learning.paused_because = None  # there is something new to learn
    project.note_change()
    record(db, by, "finding.add", project_id=project.id, subject=name)
    db.flush()
    refresh_partial(db, project)
    return finding


def change_finding(
    db: Session, project: Project, finding_id: int, change: FindingChange, *, by: User
) -> Finding:
    finding = next((each for each in project.all_findings if each.id == finding_id), None)
    if finding is None:
        raise NotFound(f"This project has no finding {finding_id}.")
    change.changes_to(finding)
    record(
        db,
        by,
        "finding.change",
        project_id=project.id,
        subject=finding.name,
        **change.model_dump(exclude_none=True),
    )
    if change.name is not None:
        _check_unused(project, change.name, but=finding)
        finding.former_names = list(dict.fromkeys([*finding.former_names, finding.name]))
        finding.name = change.name
    if change.retired is not None and change.retired != finding.retired:
        finding.retired = change.retired
        if len(project.findings) < 1 + project.task_rules.EXCLUSIVE:
            raise Conflict("A project needs a finding, and a multi-class project two. Add another first.")
        project.note_change()
        refresh_partial(db, project)
        drop_answered_tasks(db, project)
        # Readers may have differed over this finding alone.
        read_twice = select(Label.image_id).where(Label.project_id == project.id, Label.readers > 1)
        for image_ids in chunks(db.scalars(read_twice).all()):
            refresh_labels(db, project, image_ids)
    return finding


def _check_unused(project: Project, name: str, but: Finding | None = None) -> None:
    for other in project.all_findings:
        if other is not but and fold_finding(other.name) == fold_finding(name):
            raise Conflict(
                f"The project already has {other.name!r}{', retired; bring it back instead' * other.retired}."
            )
