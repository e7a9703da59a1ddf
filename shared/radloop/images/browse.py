"""Listing a project's images, for engineers."""

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from radloop.images.orm import Image, eligible
from radloop.images.schemas import ImageFilter, ImageOut, ImagePage, ImageQuery
from radloop.labels.answers import answers_by_name, find_finding
from radloop.labels.orm import Label
from radloop.patients.orm import Patient
from radloop.projects.orm import Project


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


def list_images(db: Session, project: Project, wanted: ImageQuery) -> ImagePage:
    query = matching(project, wanted)
    total = db.scalar(query.with_only_columns(func.count())) or 0
    rows = db.execute(query.order_by(Image.draw).offset(wanted.offset).limit(wanted.limit))
    return ImagePage(total=total, images=[describe(project, *row) for row in rows])


def describe(project: Project, image: Image, patient: Patient, label: Label | None) -> ImageOut:
    derived = {
        "split": "retired" if image.retired else patient.split,
        "findings": answers_by_name(project, label.answers) if label else {},
    }
    return ImageOut.model_validate(vars(image) | derived)
