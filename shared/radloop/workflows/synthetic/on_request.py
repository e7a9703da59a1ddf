"""Generating from one image that an engineer has chosen."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Conflict, Invalid
from radloop.rules.audit import record
from radloop.rules.jobs.waiting import ask_worker
from radloop.rules.labels.answers import find_finding
from radloop.rules.patients.splits import fix_labelled_splits
from radloop.rules.projects.lock import lock_project
from radloop.schemas.jobs import JobKind
from radloop.schemas.patients import Split
from radloop.schemas.recipes import Recipe
from radloop.schemas.synthetic import Generate, Generated, GeneratorState
from radloop.tables.images import Image, is_usable
from radloop.tables.labels import Label
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.tables.synthetic import Generator
from radloop.tables.users import User


def generate_from(backend: Backend, image: Image, wanted: Generate, *, by: User) -> Generated:
    with backend.database.write() as db:
        project = lock_project(db, image.project_id)
        finding = find_finding(project, wanted.finding)
        if project.task_rules.EXCLUSIVE and not wanted.present:
            raise Invalid("In a multi-class project, name the class that the image is to become.")
        source = select(Image.id).join(Patient).join(Label).where(Image.id == image.id, is_usable(project))
        if not db.scalar(source.where(~Image.synthetic, Patient.split == Split.TRAIN)):
            raise Conflict("Only a real, labelled image of a training patient can be generated from.")
        generator = _generator(db, project)
        if [finding.key, wanted.present] not in generator.conditions["goals"]:
            raise Conflict(f"The generator had too few images with and without {finding.name} to learn it.")
        fix_labelled_splits(db, project.id)
        record(db, by, "image.generate", project_id=project.id, subject=image.id, count=wanted.count)
    params = wanted.model_dump() | {"finding": finding.key, "image": str(image.id), "generator": generator.id}
    return Generated.model_validate(ask_worker(backend, project.id, JobKind.GENERATION, **params))


def _generator(db: Session, project: Project) -> Generator:
    current = select(Generator).where(
        Generator.project_id == project.id, Generator.state == GeneratorState.CURRENT
    )
    generator = db.scalar(current.where(Generator.recipe == Recipe.CAGAN))
    if generator is None or generator.conditions["findings"] != [finding.key for finding in project.findings]:
        raise Conflict(
            "The project has no class-aware GAN for its present findings. Run a `cagan` cycle first."
        )
    return generator
