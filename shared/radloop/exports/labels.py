from collections.abc import Iterator

from sqlalchemy import select

from radloop.audit.log import record
from radloop.backend import Backend
from radloop.images.orm import Image
from radloop.images.schemas import ImageStatus
from radloop.labels.orm import Label
from radloop.labels.schemas import CODES
from radloop.patients.orm import Patient
from radloop.patients.splits import fix_labelled_splits
from radloop.projects.lock import lock_project
from radloop.projects.orm import Project
from radloop.projects.schemas import EXPORT_COLUMNS
from radloop.spreadsheets import csv_text
from radloop.users.orm import User


def export_csv(backend: Backend, project: Project, *, by: User) -> Iterator[str]:
    """A row for each labelled image. The export is audited now, and its rows are read as they are sent."""
    with backend.database.write() as db:
        lock_project(db, project.id)
        fix_labelled_splits(db, project.id)
        record(db, by, "export", project_id=project.id, format="csv")
    return _rows(backend, project)


def _rows(backend: Backend, project: Project) -> Iterator[str]:
    yield csv_text([[*EXPORT_COLUMNS, *project.finding_names]])
    query = (
        select(Image.id, Patient.split, Image.retired, Image.synthetic, Label.answers)
        .select_from(Label)
        .join(Image)
        .join(Patient)
        .where(Label.project_id == project.id, Image.status == ImageStatus.READY)
        .order_by(Label.image_id)
    )
    with backend.database.read() as db:
        for rows in db.execute(query, execution_options={"yield_per": 2000}).partitions():
            yield csv_text(
                [
                    image_id,
                    "retired" if retired else split.value,
                    int(synthetic),
                    *(CODES.get(answers.get(finding.key, "")) for finding in project.findings),
                ]
                for image_id, split, retired, synthetic, answers in rows
            )
