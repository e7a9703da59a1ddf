"""What a project's generators have made, and what came of it."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from radloop.errors import NotFound
from radloop.rules.labels.answers import answers_by_name
from radloop.rules.synthetic.agreement import agreement
from radloop.rules.synthetic.lineage import CLEARED
from radloop.schemas.images import ImageStatus
from radloop.schemas.labels import Answer, Source
from radloop.schemas.synthetic import GeneratorOut, GeneratorState, ProvenanceOut, SyntheticReport
from radloop.tables.images import Image
from radloop.tables.labels import Label
from radloop.tables.projects import Project
from radloop.tables.synthetic import Generator, Provenance

_MOST_GENERATORS = 50


def synthetic_report(db: Session, project: Project) -> SyntheticReport:
    ours = (Image.project_id == project.id, Image.synthetic)
    is_read = func.coalesce(Label.source != Source.TABLE, False).label("is_read")
    tally = (
        select(Image.status, is_read, func.count())
        .outerjoin(Label)
        .where(*ours)
        .group_by(Image.status, is_read)
    )
    counts = {(status, bool(read)): count for status, read, count in db.execute(tally)}
    answered = (
        select(Provenance.target, Label.answers).join(Image, Image.id == Provenance.image_id).join(Label)
    )
    generators = select(Generator).where(Generator.project_id == project.id).order_by(Generator.id.desc())
    names = {finding.key: finding.name for finding in project.findings}
    return SyntheticReport(
        waiting=counts.get((ImageStatus.READY, False), 0),
        read=counts.get((ImageStatus.READY, True), 0),
        rejected=sum(count for (status, _), count in counts.items() if status is ImageStatus.EXCLUDED)
        + (db.scalar(select(func.count()).where(*ours, Image.status_reason == CLEARED)) or 0),
        stopped=project.synthetic_stopped,
        trial=project.learning.synthetic_trial,
        agreement=agreement(
            [
                (target, answers)
                for target, answers in db.execute(answered.where(*ours, Label.source != Source.TABLE))
            ]
        ),
        growth=[
            point
            | {"findings": {names[key]: each for key, each in point["findings"].items() if key in names}}
            for point in db.get_one(Project, project.id).learning.growth
        ],
        generators=[_describe(project, each) for each in db.scalars(generators.limit(_MOST_GENERATORS))],
    )


def subject_name(project: Project, subject: str) -> str:
    return next((finding.name for finding in project.all_findings if finding.key == subject), "No finding")


def sheet_storage_id(db: Session, project: Project, generator_id: int) -> UUID:
    generator = db.get(Generator, generator_id)
    if generator is None or generator.project_id != project.id:
        raise NotFound(f"This project has no generator {generator_id}.")
    if generator.state is GeneratorState.WITHDRAWN:
        raise NotFound(
            "This generator was withdrawn, and its sheet deleted: an image that it trained on was held or edited."
        )
    return generator.storage_id


def provenance_of(db: Session, project: Project, image_ids: Collection[UUID]) -> dict[UUID, ProvenanceOut]:
    rows = select(Provenance, Generator.preset).join(Generator).where(Provenance.image_id.in_(image_ids))
    described = {}
    for row, preset in db.execute(rows):
        target: dict[str, Answer] = answers_by_name(project.findings, row.target)
        derived = {"target": target, "screened": not preset.is_rough}
        described[row.image_id] = ProvenanceOut.model_validate(vars(row) | derived)
    return described


def _describe(project: Project, generator: Generator) -> GeneratorOut:
    draws: Any = None if generator.subject is None else subject_name(project, generator.subject)
    return GeneratorOut.model_validate(vars(generator) | {"draws": draws})
