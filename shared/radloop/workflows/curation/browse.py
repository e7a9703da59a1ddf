"""Listing a project's images, for engineers."""

from itertools import islice
from uuid import UUID

import numpy as np
from sqlalchemy import Select, exists, func, select
from sqlalchemy.orm import Session

from radloop.platform.database.engine import chunks
from radloop.rules.boxes.imported import imported_boxes
from radloop.rules.images.fields import field_condition, fields_of_images
from radloop.rules.labels.answers import answers_by_name, find_finding
from radloop.rules.models.scores import UNCERTAINTY, ImageScores
from radloop.rules.synthetic.report import provenance_of
from radloop.schemas.images import ImageFilter, ImageOut, ImagePage, ImageQuery, ImageStatus
from radloop.tables.images import Image, eligible
from radloop.tables.labels import Label
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.tables.queue import Task


def matching(db: Session, project: Project, wanted: ImageFilter) -> Select[UUID]:
    """It joins only what the filter needs, so that most counts read one index."""
    query = select(Image.id).where(Image.project_id == project.id, Image.status != ImageStatus.ERASED)
    if wanted.split == "retired":
        query = query.where(Image.retired)
    elif wanted.split:
        query = query.join(Patient).where(
            Patient.project_id == project.id, Patient.split == wanted.split, ~Image.retired
        )
    equal = (
        (Image.status, wanted.status),
        (Image.damaged, wanted.damaged),
        (Image.view, wanted.view),
        (Image.body_part, wanted.body_part),
        (Image.modality, wanted.modality),
        (Image.synthetic, wanted.synthetic),
        (Image.drawn_on, wanted.drawn_on),
        (Image.cohort, wanted.cohort),
    )
    query = query.where(*(column == value for column, value in equal if value is not None))
    query = query.where(*(field_condition(db, project.id, each) for each in wanted.field or []))
    if wanted.eligible is not None:
        query = query.where(eligible(project) if wanted.eligible else ~eligible(project))
    if wanted.labelled is False:
        query = query.where(~exists().where(Label.image_id == Image.id))
    labels = select(Label.image_id).where(Label.project_id == project.id)
    if wanted.finding:
        labels = labels.where(
            Label.answers[find_finding(project, wanted.finding).key].as_string() == wanted.answer
        )
    return query.where(Image.id.in_(labels)) if wanted.finding or wanted.labelled else query


def list_images(db: Session, project: Project, wanted: ImageQuery, scores: ImageScores) -> ImagePage:
    query = matching(db, project, wanted)
    end = wanted.offset + wanted.limit
    total = db.scalar(query.with_only_columns(func.count(), maintain_column_froms=True)) or 0
    if wanted.order_by:
        column = UNCERTAINTY if wanted.order_by == UNCERTAINTY else find_finding(project, wanted.order_by).key
        page = _highest(db, query, total, scores, column, end)[wanted.offset :]
    else:
        page = list(db.scalars(query.order_by(Image.random_key).offset(wanted.offset).limit(wanted.limit)))
    return ImagePage(total=total, images=describe_images(db, project, page, scores))


def _highest(
    db: Session, query: Select[UUID], total: int, scores: ImageScores, column: str, count: int
) -> list[UUID]:
    """Those without a score come last. Where many match, the top of the scores holds enough of them."""
    found: list[UUID] = []
    for some in chunks(islice(scores.best_first(column), total // 2), 1000):
        matches = set(db.scalars(query.where(Image.id.in_(some))))
        found += [image_id for image_id in some if image_id in matches]
        if len(found) >= count:
            return found[:count]
    every = sorted(db.scalars(query))  # ties then fall as they do above
    return [every[at] for at in np.argsort(-scores.of(every, column), kind="stable")[:count]]


def describe_images(
    db: Session, project: Project, image_ids: list[UUID], scores: ImageScores
) -> list[ImageOut]:
    named = select(Image, Patient, Label).select_from(Image).join(Patient).outerjoin(Label)
    rows = {row[0].id: row for row in db.execute(named.where(Image.id.in_(image_ids)))}
    probabilities = {finding.name: scores.of(image_ids, finding.key) for finding in project.findings}
    picked = select(Task.image_id, Task.reason).where(Task.image_id.in_(image_ids)).order_by(Task.created_at)
    reasons = dict(db.execute(picked).all())
    origins = provenance_of(db, project, image_ids)
    fields = fields_of_images(db, image_ids)
    boxes = imported_boxes(db, project, image_ids)
    described = []
    for at, (image_id, uncertainty) in enumerate(
        zip(image_ids, scores.of(image_ids, UNCERTAINTY), strict=True)
    ):
        image, patient, label = rows[image_id]
        derived = {
            "provenance": origins.get(image_id),
            "picked_as": reasons.get(image_id),
            "fields": fields[image_id],
            "imported_boxes": boxes[image_id],
            "split": "retired" if image.retired else patient.split,
            "findings": answers_by_name(project.findings, label.answers if label else {}),
            "retired_findings": answers_by_name(project.retired_findings, label.answers if label else {}),
            "probabilities": {name: float(p[at]) for name, p in probabilities.items() if not np.isnan(p[at])},
            "uncertainty": None if np.isnan(uncertainty) else float(uncertainty),
        }
        described.append(ImageOut.model_validate(vars(image) | derived))
    return described
