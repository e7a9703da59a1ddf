"""A project's counts, for its page and for `radloop status`."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from sqlalchemy import Select, Text, cast, func, select
from sqlalchemy.orm import Session

from radloop.rules.cycles.service import cycles_of
from radloop.rules.images.fields import field_names
from radloop.rules.models.registry import named_metrics
from radloop.schemas.images import ImageStatus
from radloop.schemas.jobs import JobState
from radloop.schemas.labels import Source
from radloop.schemas.models import Gain, Trend
from radloop.schemas.patients import Split
from radloop.schemas.projects import FindingCount, ProjectStatus
from radloop.schemas.queue import TaskState
from radloop.schemas.recipes import Recipe
from radloop.tables.images import Image, eligible
from radloop.tables.jobs import Job
from radloop.tables.labels import Label, Read
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.tables.queue import Task

_MANY_IMAGES = 20


def project_status(db: Session, project: Project) -> ProjectStatus:
    def count(query: Select[*tuple[Any, ...]]) -> int:
        return db.scalar(select(func.count()).select_from(query.subquery())) or 0

    ours = Image.project_id == project.id
    tasks = select(Task.id).where(Task.project_id == project.id)
    kinds = (Image.modality, Image.body_part, Image.view, Image.status, Image.synthetic, Image.retired)
    groups = db.execute(
        select(*kinds, eligible(project).label("eligible"), func.count().label("images"))
        .where(ours, Image.status != ImageStatus.ERASED)
        .group_by(*kinds)
    ).all()

    def tally(value: Callable[[Any], object]) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        for group in groups:
            if (key := value(group)) is not None:
                counts[key] += group.images
        return counts

    by_status = tally(lambda group: group.status.value)
    by_split: Counter[str] = Counter()
    answers: Counter[tuple[str, str]] = Counter()
    said = cast(Label.answers, Text)  # labels repeat, so few have to be parsed
    for split, retired, label, images in db.execute(
        select(Patient.split, Image.retired, said, func.count())
        .select_from(Label)
        .join(Image)
        .join(Patient)
        .where(Label.project_id == project.id, Image.status == ImageStatus.READY, ~Image.synthetic)
        .group_by(Patient.split, Image.retired, said)
    ):
        by_split["retired" if retired else split.value] += images
        answers.update(dict.fromkeys(json.loads(label).items(), images))
    patients = select(Patient.id).where(Patient.project_id == project.id, ~Patient.erased, ~Patient.merged)
    cohorts = select(Image.cohort, func.count()).where(ours, Image.cohort.is_not(None)).group_by(Image.cohort)
    latest = db.get_one(Project, project.id)  # with its deferred columns

    status = ProjectStatus(
        images=by_status.total(),
        images_by_status=by_status,
        images_ineligible=tally(lambda group: group.status is ImageStatus.READY and not group.eligible)[True],
        images_without_patient=count(patients.join(Image).where(~Patient.named, ~Image.synthetic)),
        views=tally(lambda group: group.view),
        body_parts=tally(lambda group: group.body_part),
        cohorts={str(name): images for name, images in db.execute(cohorts)},
        fields=field_names(db, project.id),
        disputed=count(select(Label.image_id).where(Label.project_id == project.id, Label.disputed)),
        images_retired=tally(lambda group: group.retired)[True],
        images_damaged=count(select(Image.id).where(ours, Image.damaged)),
        images_synthetic=tally(lambda group: group.synthetic)[True],
        patients=count(patients),
        labelled=by_split.total(),
        labelled_by_split=by_split,
        findings={
            finding.name: FindingCount(**{a: answers[finding.key, a] for a in FindingCount.model_fields})
            for finding in project.findings
        },
        reads=count(
            select(Read.image_id, Read.user_id)
            .join(Label, Label.image_id == Read.image_id)  # an erased image has none
            .where(Read.project_id == project.id, Read.source == Source.READER)
            .distinct()
        ),
        tasks_open=count(tasks.where(Task.state == TaskState.OPEN)),
        tasks_held=count(tasks.where(Task.state == TaskState.HELD)),
        serving_model=project.learning.serving_version,
        pinned=project.learning.pinned,
        paused_because=project.learning.paused_because,
        gain=Gain.model_validate(project.learning.gain) if project.learning.gain else None,
        trends=[
            Trend.model_validate(trend | {"finding": finding.name})
            for finding in project.findings
            for trend in latest.learning.trends
            if trend["finding"] == finding.key
        ],
        notes=[],
    )
    status.notes = (
        _failure(db, project)
        + project.learning.warnings
        + _too_few_patients(db, project, status)
        + _notes(status)
    )
    if latest.learning.metrics and (
        coverage := named_metrics(project.names_by_key, latest.learning.metrics).coverage
    ):
        status.notes.append(coverage)
    if project.synthetic_stopped:
        status.notes.append(
            "Synthetic images are no longer queued: those that were read have not helped the model."
        )
    return status


def _failure(db: Session, project: Project) -> list[str]:
    ended = cycles_of(project.id, [Recipe.RANK]).where(Job.state.in_((JobState.SUCCEEDED, JobState.FAILED)))
    last = db.scalar(ended.limit(1))
    if last is None or last.state is JobState.SUCCEEDED:
        return []
    return [f"The last cycle failed, so the model and the ranking are not being updated. {last.error}"]


def _too_few_patients(db: Session, project: Project, status: ProjectStatus) -> list[str]:
    """A placeholder id that radloop does not know for one makes a single patient of many people."""
    images = status.images - status.images_synthetic
    notes = []
    if images >= _MANY_IMAGES:
        # A patient with half of the images has some of any few.
        some = select(Image.patient_id).where(Image.project_id == project.id, ~Image.synthetic)
        suspects = set(db.scalars(some.order_by(Image.random_key).limit(_MANY_IMAGES)))
        sizes = (
            select(func.count())
            .where(Image.patient_id.in_(suspects), ~Image.synthetic)
            .group_by(Image.patient_id)
        )
        if (largest := max(db.scalars(sizes), default=0)) >= max(_MANY_IMAGES, images / 2):
            notes.append(
                f"{largest:,} of the {images:,} images are of one patient, and so in one split. If that id is a "
                "placeholder, undo the table that gave it, or import the images into a new project with real ids."
            )
    if status.labelled >= _MANY_IMAGES and not status.labelled_by_split.get(Split.TRAIN):
        notes.append("No labelled image is in the training split, so no model can be trained.")
    return notes


def _notes(status: ProjectStatus) -> list[str]:
    notes = {
        "Images whose stored file is lost or damaged, and which are left out: {}. Import them again to repair them.": (
            status.images_damaged
        ),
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
