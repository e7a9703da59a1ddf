"""A project's counts, for its page and for `radloop status`."""

from collections import Counter
from typing import Any

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from radloop.images.orm import Image, eligible
from radloop.images.schemas import ImageStatus
from radloop.labels.orm import Label, Read
from radloop.labels.schemas import Source
from radloop.models.schemas import Gain
from radloop.patients.orm import Patient
from radloop.projects.orm import Project
from radloop.projects.schemas import FindingCount, ProjectStatus
from radloop.queue.orm import Task
from radloop.queue.schemas import TaskState


def project_status(db: Session, project: Project) -> ProjectStatus:
    def count(query: Select[*tuple[Any, ...]]) -> int:
        return db.scalar(select(func.count()).select_from(query.subquery())) or 0

    images = select(Image.id).where(Image.project_id == project.id)
    tasks = select(Task.id).where(Task.project_id == project.id)

    def tally(column: Any) -> dict[str, int]:
        grouped = images.with_only_columns(column, func.count()).where(column.is_not(None)).group_by(column)
        return {str(value): number for value, number in db.execute(grouped)}

    by_status = tally(Image.status)
    by_split: Counter[str] = Counter()
    answers: Counter[tuple[str, str]] = Counter()
    for split, retired, label in db.execute(
        select(Patient.split, Image.retired, Label.answers)
        .select_from(Label)
        .join(Image)
        .join(Patient)
        .where(Label.project_id == project.id, Image.status == ImageStatus.READY, ~Image.synthetic)
    ):
        by_split["retired" if retired else split.value] += 1
        answers.update(label.items())
    status = ProjectStatus(
        images=sum(by_status.values()),
        images_by_status=by_status,
        images_ineligible=count(images.where(Image.status == ImageStatus.READY, ~eligible(project))),
        images_without_patient=count(images.join(Patient).where(~Patient.named, ~Image.synthetic)),
        views=tally(Image.view),
        body_parts=tally(Image.body_part),
        disputed=count(select(Label.image_id).where(Label.project_id == project.id, Label.disputed)),
        images_retired=count(images.where(Image.retired)),
        images_synthetic=count(images.where(Image.synthetic)),
        patients=count(select(Patient.id).where(Patient.project_id == project.id)),
        labelled=by_split.total(),
        labelled_by_split=by_split,
        findings={
            finding.name: FindingCount(**{a: answers[finding.key, a] for a in FindingCount.model_fields})
            for finding in project.findings
        },
        reads=count(
            select(Read.image_id, Read.user_id)
            .where(Read.project_id == project.id, Read.source == Source.READER)
            .distinct()
        ),
        tasks_open=count(tasks.where(Task.state == TaskState.OPEN)),
        tasks_held=count(tasks.where(Task.state == TaskState.HELD)),
        serving_model=project.serving_version,
        pinned=project.pinned,
        paused_because=project.paused_because,
        gain=Gain.model_validate(project.gain) if project.gain else None,
        notes=[],
    )
    status.notes = _notes(status) + project.shortcuts
    if project.synthetic_stopped:
        status.notes.append(
            "Synthetic images are no longer queued: those that were read have not helped the model."
        )
    return status


def _notes(status: ProjectStatus) -> list[str]:
    notes = {
        "Images with no patient: {}. Each counts as its own patient, so two films of one person can fall in "
        "different splits and flatter the model. A table with a patient column joins them.": (
            status.images_without_patient
        ),
        "Evaluation images retired because their patient turned out to be in another split: {}.": (
            status.images_retired
        ),
        "Images held until someone has checked them for burned-in identifiers: {}.": (
            status.images_by_status.get(ImageStatus.HELD, 0)
        ),
        "Series that are still arriving, and so not queued: {}.": status.images_by_status.get(
            ImageStatus.ARRIVING, 0
        ),
        "Series that make no volume: {}. The Images page gives each one's reason, under Unusable.": (
            status.images_by_status.get(ImageStatus.UNUSABLE, 0)
        ),
        "Images outside the project's views or body parts, and so not queued: {}.": status.images_ineligible,
    }
    return [text.format(number) for text, number in notes.items() if number]
