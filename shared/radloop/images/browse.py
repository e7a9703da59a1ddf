"""Listing a project's images, for engineers."""

from uuid import UUID

import numpy as np
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from radloop.images.orm import Image, eligible
from radloop.images.schemas import ImageFilter, ImageOut, ImagePage, ImageQuery
from radloop.labels.answers import answers_by_name, find_finding
from radloop.labels.orm import Label
from radloop.models.scores import UNCERTAINTY, ImageScores
from radloop.patients.orm import Patient
from radloop.projects.orm import Project
from radloop.queue.orm import Task
from radloop.synthetic.report import provenance_of


def matching(project: Project, wanted: ImageFilter) -> Select[Image, Patient, Label]:
    query = select(Image, Patient, Label).select_from(Image).join(Patient).outerjoin(Label)
    query = query.where(Image.project_id == project.id)
    equal = (
        (Image.status, wanted.status),
        (Patient.split, wanted.split),
        (Image.view, wanted.view),
        (Image.body_part, wanted.body_part),
        (Image.modality, wanted.modality),
        (Image.synthetic, wanted.synthetic),
        (Image.drawn_on, wanted.drawn_on),
    )
    query = query.where(*(column == value for column, value in equal if value is not None))
    for condition, value in (
        (Label.image_id.is_not(None), wanted.labelled),
        (eligible(project), wanted.eligible),
    ):
        if value is not None:
            query = query.where(condition if value else ~condition)
    if wanted.finding:
        query = query.where(
            Label.answers[find_finding(project, wanted.finding).key].as_string() == wanted.answer
        )
    return query


def list_images(db: Session, project: Project, wanted: ImageQuery, scores: ImageScores) -> ImagePage:
    query = matching(project, wanted)
    ids = query.with_only_columns(Image.id).order_by(Image.draw)
    if wanted.order_by:
        column = UNCERTAINTY if wanted.order_by == UNCERTAINTY else find_finding(project, wanted.order_by).key
        every = db.scalars(ids).all()
        order = np.argsort(-scores.of(every, column), kind="stable")  # those without a score come last
        total, page = len(every), [every[at] for at in order[wanted.offset :][: wanted.limit]]
    else:
        total = db.scalar(query.with_only_columns(func.count())) or 0
        page = list(db.scalars(ids.offset(wanted.offset).limit(wanted.limit)))
    return ImagePage(total=total, images=describe_images(db, project, page, scores))


def describe_images(
    db: Session, project: Project, image_ids: list[UUID], scores: ImageScores
) -> list[ImageOut]:
    rows = {
        row[0].id: row for row in db.execute(matching(project, ImageFilter()).where(Image.id.in_(image_ids)))
    }
    probabilities = {finding.name: scores.of(image_ids, finding.key) for finding in project.findings}
    picked = select(Task.image_id, Task.reason).where(Task.image_id.in_(image_ids)).order_by(Task.created_at)
    reasons, origins = dict(db.execute(picked).all()), provenance_of(db, project, image_ids)
    described = []
    for at, (image_id, uncertainty) in enumerate(
        zip(image_ids, scores.of(image_ids, UNCERTAINTY), strict=True)
    ):
        image, patient, label = rows[image_id]
        derived = {
            "provenance": origins.get(image_id),
            "picked_as": reasons.get(image_id),
            "split": "retired" if image.retired else patient.split,
            "findings": answers_by_name(project, label.answers) if label else {},
            "probabilities": {name: float(p[at]) for name, p in probabilities.items() if not np.isnan(p[at])},
            "uncertainty": None if np.isnan(uncertainty) else float(uncertainty),
        }
        described.append(ImageOut.model_validate(vars(image) | derived))
    return described
